// Text in and out: splitting, numbers, units, escaping and JSON.
#include "base/text.h"

#include <cmath>

#include "base/json.h"
#include "base/units.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using Views = std::vector<std::string_view>;

TEST(Text, Splits) {
  EXPECT_EQ(split("a,,b,", ','), (Views{"a", "", "b", ""}));
  EXPECT_EQ(split("", ','), Views{""});
  EXPECT_EQ(split_words(" a \t b\n"), (Views{"a", "b"}));
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(trim("  "), "");
  EXPECT_EQ(join(std::vector<std::string>{"", "a", ""}, "-"), "-a-");
  EXPECT_EQ(base_name("/a/b"), "b");
  EXPECT_EQ(base_name("b"), "b");
}

TEST(Text, ANumberMustBeTheWholeText) {
  EXPECT_EQ(parse_u64("18446744073709551615"), UINT64_MAX);
  EXPECT_EQ(parse_u64("010", 0), 10U);
  EXPECT_EQ(parse_u64("0x10", 0), 16U);
  EXPECT_EQ(parse_u64("ff", 16), 255U);
  EXPECT_EQ(parse_i64("-1"), -1);
  EXPECT_EQ(parse_double("2.5e-1"), 0.25);
  for (const auto* text : {"", "-1", "+1", " 1", "1 ", "1x", "0x", "0x-1", "18446744073709551616"}) {
    EXPECT_FALSE(parse_u64(text, 0)) << text;
  }
  for (const auto* text : {"", "nan", "inf", "1e999", "1,5"}) EXPECT_FALSE(parse_double(text)) << text;
}

TEST(Text, HostileNamesBecomePrintable) {
  const std::pair<std::string, std::string> cases[] = {
      {"caf\xc3\xa9 \xf0\x9f\x94\xa5", "caf\xc3\xa9 \xf0\x9f\x94\xa5"},
      {"\x1b[2J\n\x7f", R"(\x1b[2J\x0a\x7f)"},
      {"\xc2\x9b", R"(\xc2\x9b)"},                          // a C1 control
      {{'\xe2', '\x80', '\xae'}, R"(\xe2\x80\xae)"},        // right-to-left override
      {"\xc0\xaf\xe0\x80\xaf", R"(\xc0\xaf\xe0\x80\xaf)"},  // overlong
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},                  // a surrogate
      {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},          // past the last code point
      {"a\xe2\x82", R"(a\xe2\x82)"},                        // cut short
  };
  for (const auto& [name, shown] : cases) EXPECT_EQ(printable(name), shown);
  EXPECT_EQ(valid_utf8("\n\xff"), "\n\\xff");
}

TEST(Text, NearestNameIsNear) {
  const std::vector<std::string> names = {"record", "report", "stat"};
  EXPECT_EQ(nearest_name("reprot", names), "report");
  EXPECT_EQ(nearest_name("STAT", names), "stat");
  EXPECT_EQ(nearest_name("recor", names), "record");
  EXPECT_EQ(nearest_name("top", names), std::nullopt);
  EXPECT_EQ(nearest_name("", names), std::nullopt);
}

TEST(Units, Parse) {
  EXPECT_EQ(must(parse_duration_ns("1.5")), 1'500'000'000U);
  EXPECT_EQ(must(parse_duration_ns("0.3", kNsPerMs)), 300'000U);
  EXPECT_EQ(must(parse_duration_ns("2m")), 120 * kNsPerSecond);
  EXPECT_EQ(must(parse_duration_ns("7us")), 7000U);
  for (const auto* text : {"", "s", "-1", "1 s", "1d", "1..2", "1e3", "9999999h"}) {
    EXPECT_TRUE(contains(error_text(parse_duration_ns(text)), "not a duration")) << text;
  }
  EXPECT_EQ(must(parse_size("64k")), 65536U);
  EXPECT_EQ(must(parse_size("1.5GB")), 3U << 29);
  for (const auto* text : {"1 GB", "1GiB", "1Gi", " 1g ", "1024 m"})
    EXPECT_EQ(must(parse_size(text)), 1U << 30) << text;
  for (const auto* text : {"1X", "10i", "1 0", "1,5G", "B"})
    EXPECT_TRUE(contains(error_text(parse_size(text)), "not a size")) << text;
  EXPECT_EQ(must(parse_count("9", 1, 9)), 9U);
  for (const auto* text : {"0", "10", "1.0"}) EXPECT_TRUE(contains(error_text(parse_count(text, 1, 9)), "from 1 to 9"));
}

TEST(Units, Format) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(1536), "1.5 KB");
  EXPECT_EQ(format_size(u64{5} << 30), "5.0 GB");
  EXPECT_EQ(format_count(999), "999");
  EXPECT_EQ(format_count(100'000), "100,000");
  EXPECT_EQ(format_count(UINT64_MAX), "18,446,744,073,709,551,615");
  EXPECT_EQ(count_of(1, "sample"), "1 sample");
  EXPECT_EQ(count_of(1200, "sample"), "1,200 samples");
}

TEST(Json, WritesOneAsciiLineForEachValue) {
  Sink out;
  JsonWriter json(out);
  json.begin_object().field("a\"", std::string_view("\0\x1b\xc3\xa9\xff", 5)).field("b", "text").key("c").begin_array();
  json.value(UINT64_MAX).value(-1).value(true).value(0.5).value(std::nan("")).null().end_array().end_object();
  json.begin_array().end_array();
  EXPECT_EQ(out.text(),
            R"({"a\"":"\u0000\u001B\u00E9\\xff","b":"text","c":[18446744073709551615,-1,true,0.5,null,null]})"
            "\n[]\n");
}

}  // namespace
}  // namespace prof
