#include "symbols/demangle.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(Demangle, KnownNames) {
  const std::pair<const char*, const char*> cases[] = {
      {"main", "main"},
      {"i", "i"},
      {"_Z", "_Z"},
      {"_Rubbish", "_Rubbish"},
      {"_ZN2ns4workEPKci", "ns::work(char const*, int)"},
      {"_Z1fv.cold", "f() [clone .cold]"},
      {"_Znwm@plt", "operator new(unsigned long)@plt"},
      {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
      {"_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
  };
  for (const auto& [symbol, name] : cases) EXPECT_EQ(demangle(symbol), name);
}

TEST(Demangle, LongNames) {
  const std::string word(3000, 'a');
  EXPECT_EQ(demangle("_Z3000" + word + "i"), word + "(int)");
}

// A template whose every argument is the one before it, twice. The template's own name is S_.
std::string doubling_type() {
  std::string type = "1aIS_IiiE";
  for (const char id : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    type += fmt::format("S_IS{0}_S{0}_E", id);
  return type + "E";
}

TEST(Demangle, HostileNamesComeBackAsTheyAre) {
  for (const std::string& symbol : {"_Z1f" + doubling_type(), "_Z1fDp" + doubling_type(),
                                    "_Z1f" + std::string(30'000, 'P') + "i", "_Z1f" + std::string(3'000'000, 'P') + "i",
                                    std::string("_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1f"), "_R" + std::string(1000, 'I')}) {
    EXPECT_TRUE(demangle(symbol) == symbol) << symbol.substr(0, 40);
  }
}

}  // namespace
}  // namespace prof
