// --since and --until as people type them, at fixed moments and in fixed zones.
#include "profile/clock_time.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace prof {
namespace {

class ClockTime : public testing::Test {
 protected:
  static constexpr u64 kHour = 3600 * kNsPerSecond;
  static constexpr u64 kNoon = 1798718400 * kNsPerSecond;  // 2026-12-31 12:00 UTC
  static constexpr const char* kBerlin = "CET-1CEST,M3.5.0,M10.5.0/3";

  void SetUp() override {
    if (const char* zone = std::getenv("TZ")) zone_ = zone;
    use_zone("UTC0");
  }
  void TearDown() override {
    zone_ ? ::setenv("TZ", zone_->c_str(), 1) : ::unsetenv("TZ");
    ::tzset();
  }
  static void use_zone(const char* zone) { ::setenv("TZ", zone, 1); }

  static std::string range(std::string_view since, std::string_view until, std::optional<ClockRange> data = {}) {
    const auto parsed = parse_clock_range(since, until, kNoon, data);
    if (!parsed) return parsed.error().message + "; " + parsed.error().remedy;
    return until.empty() ? format_clock_time(parsed->since_ns) : format_clock_range(*parsed);
  }
  static void expect_refusal(std::string_view since, std::string_view until, std::string_view words) {
    EXPECT_FALSE(parse_clock_range(since, until, kNoon)) << since;
    EXPECT_NE(range(since, until).find(words), std::string::npos) << range(since, until);
  }

 private:
  std::optional<std::string> zone_;
};

TEST_F(ClockTime, SpellingsOfOneMomentAgree) {
  for (const char* text : {"03:15",
                           "3:15",
                           " 3:15  AM ",
                           "3:15a.m.",
                           "03:15:00",
                           "03:15 UTC",
                           "03:15z",
                           "04:15 +01:00",
                           "04:15+0100",
                           "08:45 UTC+5:30",
                           "2026-12-31 03:15",
                           "2026/12/31 3:15",
                           "2026-12-31T03:15:00Z",
                           "2026-12-31t03:15:00,000z",
                           "2026-12-30T22:15:00-05:00",
                           "2026-12-30T22:15-0500",
                           "20261231T031500.000Z",
                           "20261231T0315",
                           "Dec 31 03:15:00",
                           "31 december 2026, 03:15",
                           "December 31st, 2026 at 3:15am",
                           "Thu Dec 31 03:15:00 UTC 2026",
                           "Thu, 31 Dec 2026 03:15:00 GMT",
                           "31/Dec/2026:03:15:00 +0000",
                           "today 03:15",
                           "03:15 Today",
                           "@1798686900",
                           "8h45m ago",
                           "8 hours and 45 minutes ago",
                           "-525m",
                           "now-8.75h",
                           "525 MIN",
                           "3:15\u202fAM"}) {
    EXPECT_EQ(range(text, ""), "2026-12-31 03:15:00 UTC") << text;
  }
}

TEST_F(ClockTime, OtherMoments) {
  EXPECT_EQ(range("3:15pm", ""), "2026-12-30 15:15:00 UTC");
  EXPECT_EQ(range("12am", "12pm"), "2026-12-31 00:00:00 to 12:00:00 UTC");
  EXPECT_EQ(range("yesterday", "today"), "2026-12-30 00:00:00 to 2026-12-31 00:00:00 UTC");
  EXPECT_EQ(range("an hour ago", "now"), "2026-12-31 11:00:00 to 12:00:00 UTC");
  EXPECT_EQ(range("Mar  1 00:00:02.25", ""), "2026-03-01 00:00:02.250 UTC");
  EXPECT_EQ(range("Feb 29", ""), "2024-02-29 00:00:00 UTC");
  EXPECT_EQ(range("", "Dec 31 23:00"), "the start to 2026-12-31 23:00:00 UTC");
  EXPECT_EQ(parse_clock_range("@1798686900.000000001", "", kNoon), (ClockRange{1798686900'000000001}));
}

TEST_F(ClockTime, OneEndDatesTheOther) {
  EXPECT_EQ(range("23:50", "00:10"), "2026-12-30 23:50:00 to 2026-12-31 00:10:00 UTC");
  EXPECT_EQ(range("11:50", "12:10"), "2026-12-31 11:50:00 to 12:10:00 UTC");
  EXPECT_EQ(range("2026-06-01 03:15", "03:20"), "2026-06-01 03:15:00 to 03:20:00 UTC");
  EXPECT_EQ(range("03:15", "2026-06-01 03:20"), "2026-06-01 03:15:00 to 03:20:00 UTC");
  EXPECT_EQ(range("yesterday 03:15", "+90s"), "2026-12-30 03:15:00 to 03:16:30 UTC");
  EXPECT_EQ(range("3 days ago", "03:15"), "2026-12-28 12:00:00 to 2026-12-31 03:15:00 UTC");
  EXPECT_EQ(range("Dec 30", "Jan 2"), "2026-12-30 00:00:00 to 2027-01-02 00:00:00 UTC");
  use_zone(kBerlin);
  EXPECT_EQ(range("03:15 UTC", "03:20"), "2026-12-31 04:15:00 to 04:20:00 CET (+01:00)");
}

TEST_F(ClockTime, OldDataDatesATimeOfDay) {
  const ClockRange hour{kNoon - 241 * kHour, kNoon - 240 * kHour};
  EXPECT_EQ(range("11:30", "", hour), "2026-12-21 11:30:00 UTC");
  EXPECT_EQ(range("10:00", "", hour), "2026-12-21 10:00:00 UTC");
  EXPECT_EQ(range("12:30", "", hour), "2026-12-21 12:30:00 UTC");
  EXPECT_EQ(range("13:00", "", ClockRange{kNoon - 400 * kHour, hour.until_ns}), "2026-12-20 13:00:00 UTC");
  // The history stopped at 02:00 today.
  EXPECT_EQ(range("03:15", "", ClockRange{kNoon - 400 * kHour, kNoon - 10 * kHour}), "2026-12-31 03:15:00 UTC");
}

TEST_F(ClockTime, DaylightSaving) {
  use_zone(kBerlin);
  expect_refusal("2026-10-25 02:30", "", "'2026-10-25 02:30:00 +02:00' or '2026-10-25 02:30:00 +01:00'");
  expect_refusal("2026-03-29 02:30", "", "did not happen");
  expect_refusal("2026-07-01 02:30 CET", "", "not in force");
  EXPECT_EQ(range("2026-10-25 02:30 CEST", "2026-10-25 02:30:00 CET (+01:00)"),
            "2026-10-25 02:30:00 CEST (+02:00) to 2026-10-25 02:30:00 CET (+01:00)");
  const auto day = parse_clock_range("2026-03-29", "2026-03-30", kNoon);
  EXPECT_EQ(day->until_ns - day->since_ns, 23 * kHour);
  use_zone("<-03>3<-02>,M11.1.0/0,M2.3.0/0");  // this day has no midnight
  EXPECT_EQ(range("2026-11-01", ""), "2026-11-01 01:00:00 -02:00");
}

TEST_F(ClockTime, RefusalsNameTheirCause) {
  expect_refusal("01/02/2026", "", "the day or with the month");
  expect_refusal("1.2.2026 03:15", "", "the day or with the month");
  expect_refusal("03:15 IST", "", "abbreviation");
  expect_refusal("15", "", "'15m ago'");
  expect_refusal("@1798686900123", "", "@1798686900.123");
  expect_refusal("03:15-04:00", "", "could be a range");
  expect_refusal("03:15", "10m", "'10m ago' or '+10m'");
  expect_refusal("+10m", "", "future");
  expect_refusal("today", "yesterday", "is not after");
  expect_refusal("03:15", "03:15", "is not after");
  for (const char* text :
       {"25:00", "03:61", "13pm", "2026-02-30", "2026-13-01", "2026-00-01", "Feb 30", "1969-01-01"}) {
    expect_refusal(text, "", "does not exist");
  }
  for (const char* text : {" ", "soon", "ago", "2 months ago", "03:155", "03:15 04:15", "monday 03:15", "2026-12"}) {
    expect_refusal(text, "", "is not a time");
  }
}

TEST_F(ClockTime, Lengths) {
  EXPECT_EQ(format_clock_length(250 * kNsPerMs), "250 ms");
  EXPECT_EQ(format_clock_length(2500 * kNsPerMs), "2.5 s");
  EXPECT_EQ(format_clock_length(330 * kNsPerSecond), "5 min 30 s");
  EXPECT_EQ(format_clock_length(kHour + kNsPerSecond), "1 h");
  EXPECT_EQ(format_clock_length(51 * kHour), "2 d 3 h");
}

}  // namespace
}  // namespace prof
