#include "views/text_table.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

std::string table_of_names(const std::vector<std::string>& names, TableLook look = {}) {
  TextTable<std::string> table(names, look);
  table.add({"Name", true}, [](const std::string& name) { return name; });
  table.add({"Bytes"}, [](const std::string& name) { return std::to_string(name.size()); });
  std::string text = table.headings() + '\n';
  for (const std::string& name : names) text += table.line(name) + '\n';
  return text;
}

TEST(TextTable, AlignsByColumnsOnTheScreen) {
  EXPECT_EQ(table_of_names({"héllo", "日本語", "a"}),
            "# Name    Bytes\n"
            "  héllo       6\n"
            "  日本語      9\n"
            "  a           1\n");
}

TEST(TextTable, ALongNamePushesOnlyItsOwnRow) {
  const std::string name(70, 'x');
  EXPECT_EQ(table_of_names({"a", name, "b"}), "# Name  Bytes\n  a         1\n  " + name + "     70\n  b         1\n");
}

TEST(TextTable, ASeparatorStandsOnlyBetweenFields) {
  EXPECT_EQ(table_of_names({"a→→b"}, {.separator = "→ "}), "# Name→ Bytes\na..b→ 8\n");
}

}  // namespace
}  // namespace prof
