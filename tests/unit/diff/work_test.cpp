// What --work accepts, and which recordings cover a known amount of work without it.
#include "diff/work.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

using Amounts = std::vector<double>;

TEST(Work, IsReadAsPeopleTypeIt) {
  for (const char* text : {"12000,3500", " 12000, 3500\r\n", "12000 , 3500", "12000\n3500", "12k,3.5K", "1.2e4,0.0035M",
                           "12_000,3_500", "12,000, 3,500", "12,000 3,500"})
    EXPECT_EQ(must(parse_work(text, 1, 1)), (Amounts{12000, 3500})) << text;
  EXPECT_EQ(must(parse_work("100,200", 2, 1)), (Amounts{100, 100, 200}));
  EXPECT_EQ(must(parse_work("1000,1100,900", 2, 1)), (Amounts{1000, 1100, 900}));
  EXPECT_EQ(must(parse_work("100, 110, 120, 130", 2, 2)), (Amounts{100, 110, 120, 130}));
}

TEST(Work, SaysWhatIsWrong) {
  const auto error_of = [](std::string_view text) {
    const Result<Amounts> amounts = parse_work(text, 2, 2);
    return amounts ? "accepted" : amounts.error().message;
  };
  for (const char* text : {"12,500,3,200", "12,000,3,000", "100,110 120,130"})
    EXPECT_NE(error_of(text).find("ambiguous"), std::string::npos) << text;
  for (const char* text : {"0,5", "-1,5", "nan,5", "inf,5", "1e30,5", "five,5", "k,5", "5,,5", "1,050"})
    EXPECT_NE(error_of(text).find("is not an amount"), std::string::npos) << text;
  EXPECT_EQ(error_of(""), "--work has 0 values");
  EXPECT_EQ(error_of("1,2,3"), "--work has 3 values");
}

TEST(Work, IsKnownOnlyForAWholeCommand) {
  using Target = RunExtent::Target;
  using Ending = RunExtent::Ending;
  EXPECT_EQ(why_open_ended({.extent = {Target::Command, Ending::CommandExited}}), "");
  for (const RunExtent extent :
       {RunExtent{Target::Command, Ending::CommandExited, true}, RunExtent{Target::Command, Ending::Other},
        RunExtent{Target::Command, Ending::Unknown}, RunExtent{Target::Tasks, Ending::CommandExited},
        RunExtent{Target::Cpus, Ending::CommandExited}})
    EXPECT_NE(why_open_ended({.extent = extent}), "");
}

}  // namespace
}  // namespace prof
