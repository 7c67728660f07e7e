#include "profile/clock_time.h"

#include <regex.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "base/text.h"

namespace prof {
namespace {

constexpr i64 kSecondsPerDay = 86400;
constexpr u64 kNsPerDay = kSecondsPerDay * kNsPerSecond;
constexpr u64 kLastUnixSecond = 9'000'000'000;  // in 2255; its nanoseconds fit 63 bits
constexpr std::string_view kMonthNames = "jan feb mar apr may jun jul aug sep oct nov dec";

// What was typed. It is a moment (`exact_ns` or `later_ns`), or the parts of a date and a time of day.
struct TypedTime {
  std::string text;
  std::optional<u64> exact_ns;
  std::optional<u64> later_ns;  // than --since
  bool lacks_direction = false;
  std::optional<int> year;
  int month = 0;  // from 1, or 0 for none
  int day = 0;
  std::optional<int> days_ago;
  std::optional<i64> second_of_day;
  u64 fraction_ns = 0;
  std::optional<i64> east_seconds;
  std::string abbreviation;  // of the local zone

  bool on_calendar() const { return !text.empty() && !exact_ns && !later_ns; }
  bool has_date() const { return month != 0 || days_ago; }
  bool recurs() const { return on_calendar() && !year && !days_ago; }
};

// One reading of a TypedTime. Daylight saving gives a local time no moment, or two.
struct ClockReading {
  u64 unix_ns = 0;
  std::vector<std::string> spellings;  // that are exact, where this one is not
  bool skipped = false;
};

using RegexGroups = std::array<std::string, 10>;

// Puts a space in place of the first match.
std::optional<RegexGroups> take_match(std::string& text, const std::string& pattern) {
  regex_t regex;
  if (::regcomp(&regex, pattern.c_str(), REG_EXTENDED) != 0) return std::nullopt;
  std::array<regmatch_t, std::tuple_size_v<RegexGroups>> found{};
  const bool matched = ::regexec(&regex, text.c_str(), found.size(), found.data(), 0) == 0;
  ::regfree(&regex);
  if (!matched) return std::nullopt;
  RegexGroups groups;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].rm_so >= 0) groups[i] = text.substr(found[i].rm_so, found[i].rm_eo - found[i].rm_so);
  }
  text.replace(found[0].rm_so, groups[0].size(), " ");
  return groups;
}

int small_number(const std::string& digits) { return static_cast<int>(parse_u64(digits).value_or(0)); }

u64 decimals_as_ns(std::string digits) {
  digits.resize(9, '0');
  return parse_u64(digits).value_or(0);
}

// In lower case, with single spaces. Text that was copied from a page may have spaces that do not break.
std::string plain_spelling(std::string_view typed) {
  std::string text(typed);
  for (const std::string_view space : {"\xc2\xa0", "\xe2\x80\xaf"}) {
    for (size_t at = 0; (at = text.find(space)) != std::string::npos;) text.replace(at, space.size(), " ");
  }
  std::string plain;
  for (const std::string_view word : split_words(text)) plain.append(plain.empty() ? "" : " ").append(word);
  for (char& c : plain) c = static_cast<char>(std::tolower(static_cast<u8>(c)));
  return plain;
}

std::tm local_parts(i64 seconds) {
  const std::time_t time = seconds;
  std::tm parts{};
  ::tzset();
  ::localtime_r(&time, &parts);
  return parts;
}

std::tm parts_in_zone(i64 seconds, std::optional<i64> east_seconds) {
  if (!east_seconds) return local_parts(seconds);
  const std::time_t time = seconds + *east_seconds;
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  return parts;
}

std::string parts_text(const std::tm& parts, const char* format) {
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string offset_text(i64 east_seconds) {
  const i64 minutes = std::abs(east_seconds) / 60;
  return fmt::format("{}{:02}:{:02}", east_seconds < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

i64 unix_seconds(u64 unix_ns) { return static_cast<i64>(unix_ns / kNsPerSecond); }

Failure not_a_clock_time(const TypedTime& time, std::string_view cause = "is not a time",
                         std::string remedy =
                             "write it like 03:15, '2026-12-31 03:15', 2026-12-31T03:15:00Z, "
                             "'10m ago' or 'yesterday 03:15'") {
  return fail_usage(fmt::format("'{}' {}", printable(time.text), cause), std::move(remedy));
}

// Whether the text is a number or a distance from now, which it then puts in `time`.
Result<bool> take_exact_time(std::string text, u64 now_ns, TypedTime& time) {
  if (text == "now") {
    time.exact_ns = now_ns;
    return true;
  }
  if (const auto number = take_match(text, "^(@ ?)?([0-9]+)(\\.([0-9]+))?$")) {
    const std::string& digits = (*number)[2];
    const u64 seconds = parse_u64(digits).value_or(kLastUnixSecond);
    if (seconds >= kLastUnixSecond) {
      return not_a_clock_time(
          time, "is too large for seconds since 1970",
          fmt::format("if it counts smaller units, write @{}.{}", digits.substr(0, 10), digits.substr(10)));
    }
    if ((*number)[1].empty()) {
      return not_a_clock_time(time, "is a number with no unit, which could mean several times",
                              fmt::format("write '{0}m ago' for minutes, @{0} for seconds since 1970, or a time such "
                                          "as 03:15 or '2026-12-31 03:15'",
                                          digits));
    }
    time.exact_ns = seconds * kNsPerSecond + decimals_as_ns((*number)[4]);
    return true;
  }
  const auto sign = take_match(text, "^(now ?-|-|\\+)");
  const bool ago = take_match(text, "ago$").has_value();
  const auto length_ns = parse_clock_length(text);
  if (!length_ns) return false;
  if (sign && (*sign)[0] == "+" && !ago) {
    time.later_ns = length_ns;
  } else {
    time.exact_ns = now_ns - std::min(now_ns, *length_ns);
    time.lacks_direction = !sign && !ago;
  }
  return true;
}

Status take_time_of_day(std::string& text, TypedTime& time) {
  auto clock = take_match(text, "\\b([0-9]{1,2})(:([0-9]{2}))?(:([0-9]{2})([.,]([0-9]+))?)? ?([ap])\\.?m\\b\\.?");
  if (!clock) clock = take_match(text, "\\b([0-9]{1,2})(:([0-9]{2}))(:([0-9]{2})([.,]([0-9]+))?)?");
  if (!clock) {
    if (const auto word = take_match(text, "\\b(noon|midnight)\\b")) {
      time.second_of_day = (*word)[0] == "noon" ? kSecondsPerDay / 2 : 0;
    }
    return {};
  }
  int hour = small_number((*clock)[1]);
  const int minute = small_number((*clock)[3]);
  const int second = small_number((*clock)[5]);
  const std::string& half = (*clock)[8];
  const bool fits_half = half.empty() || (hour >= 1 && hour <= 12);
  if (!half.empty()) hour = hour % 12 + (half == "p" ? 12 : 0);
  time.second_of_day = hour * 3600 + minute * 60 + second;
  time.fraction_ns = decimals_as_ns((*clock)[7]);
  if (!fits_half || minute > 59 || second > 60 || *time.second_of_day > kSecondsPerDay) {
    return not_a_clock_time(time, "has a time of day that does not exist", "write it like 15:15, 15:15:30 or 3:15pm");
  }
  return {};
}

// These go before the time of day, whose digits they could be taken for.
Status take_numeric_date(std::string& text, TypedTime& time) {
  if (const auto g = take_match(text, "^([0-9]{4})([0-9]{2})([0-9]{2})t([0-9]{2})([0-9]{2})([0-9]{2})?")) {
    text = fmt::format("{}-{}-{} {}:{}:{:0>2}{}", (*g)[1], (*g)[2], (*g)[3], (*g)[4], (*g)[5], (*g)[6], text.substr(1));
  }
  if (const auto date = take_match(text, "\\b([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(t|_|\\b)")) {
    time.year = small_number((*date)[1]);
    time.month = small_number((*date)[2]);
    time.day = small_number((*date)[3]);
    if (time.month == 0) return not_a_clock_time(time, "has a date that does not exist");
  } else if (take_match(text, "(^| )[0-9]{1,2}([-/.][0-9]{1,2}[-/.][0-9]{2,4}|/[0-9]{1,2})\\b")) {
    return not_a_clock_time(time, "has a date that could start with the day or with the month",
                            "put the year first, as in 2026-12-31, or name the month, as in 'Dec 31'");
  } else if (const auto logged = take_match(text, "\\b([0-9]{1,2})[-/]([a-z]{3})[-/]([0-9]{4}):?")) {
    text = fmt::format("{} {} {} {}", (*logged)[2], (*logged)[1], (*logged)[3], text);
  }
  return {};
}

void take_named_date(std::string& text, TypedTime& time) {
  const std::string month =
      "(january|february|march|april|june|july|august|september|sept|october|november|december|"
      "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\\.?";
  const std::string day = "([0-9]{1,2})(st|nd|rd|th)?";
  const auto set = [&](const std::string& name, const std::string& number) {
    time.month = static_cast<int>(kMonthNames.find(name.substr(0, 3)) / 4 + 1);
    time.day = small_number(number);
    if (const auto year = take_match(text, "\\b[0-9]{4}\\b")) time.year = small_number((*year)[0]);
  };
  if (const auto word = take_match(text, "\\b(today|yesterday)\\b")) {
    time.days_ago = (*word)[0] == "today" ? 0 : 1;
  } else if (const auto month_first = take_match(text, "\\b" + month + " *" + day + "\\b")) {
    set((*month_first)[1], (*month_first)[2]);
  } else if (const auto day_first = take_match(text, "\\b" + day + " *" + month)) {
    set((*day_first)[3], (*day_first)[1]);
  }
}

// The only abbreviations with one meaning are UTC's and the local zone's.
Status take_zone_name(std::string& text, u64 now_ns, TypedTime& time) {
  const auto name = take_match(text, "\\b(z|[a-z]{1,4}t|utc|msk)\\b");
  if (!name) return {};
  const std::string& word = (*name)[0];
  if (time.east_seconds) return {};
  if (word == "z" || word == "utc" || word == "gmt" || word == "ut") {
    time.east_seconds = 0;
    return {};
  }
  for (i64 days = 0; days < 365; days += 60) {
    if (plain_spelling(local_parts(unix_seconds(now_ns) - days * kSecondsPerDay).tm_zone) != word) continue;
    time.abbreviation = word;
    return {};
  }
  if (!time.second_of_day) return not_a_clock_time(time);
  return not_a_clock_time(time, "has a zone's abbreviation, and those mean different zones in different countries",
                          "give the offset, as in '03:15 -05:00', or UTC; or set TZ, as in TZ=America/New_York");
}

Result<TypedTime> parse_typed_time(std::string_view typed, u64 now_ns) {
  TypedTime time{.text = std::string(typed)};
  if (typed.empty()) return time;
  if (typed.size() > 100) return fail_usage("a time cannot be longer than 100 characters");
  std::string text = plain_spelling(typed);
  if (PROF_TRY(take_exact_time(text, now_ns, time))) return time;
  PROF_TRY(take_numeric_date(text, time));
  PROF_TRY(take_time_of_day(text, time));
  // Without a space or a zone before it, "03:15-04:00" is more likely a range than an offset.
  const bool like_range = time.month == 0 && text.starts_with(" -") && text.find(':') != std::string::npos;
  if (like_range) {
    return not_a_clock_time(time, "could be a range, or a time with its zone's offset",
                            "give a range as --since 03:15 --until 04:00, and an offset as '03:15 -04:00'");
  }
  if (const auto offset = take_match(text, "([-+])([01]?[0-9])(:?([0-5][0-9]))?\\b")) {
    const i64 seconds = small_number((*offset)[2]) * 3600 + small_number((*offset)[4]) * 60;
    time.east_seconds = (*offset)[1] == "-" ? -seconds : seconds;
    if (!time.second_of_day) return not_a_clock_time(time);
  }
  if (time.month == 0) take_named_date(text, time);
  if (time.month != 0) take_match(text, "\\b(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\\b");
  take_match(text, "\\bat\\b");
  if (text.find("sat") == std::string::npos) PROF_TRY(take_zone_name(text, now_ns, time));
  if (text.find_first_not_of(" ,()") != std::string::npos || (!time.has_date() && !time.second_of_day)) {
    return not_a_clock_time(time);
  }
  return time;
}

// Nothing if there is no such day, or if it is out of range. `day` may leave the month when `time` names none.
std::optional<ClockReading> read_on_day(const TypedTime& time, int year, int month, int day) {
  std::tm parts{.tm_mday = day, .tm_mon = month - 1, .tm_year = year - 1900};
  const i64 civil = ::timegm(&parts) + time.second_of_day.value_or(0);
  if (time.month != 0 && (parts.tm_mon != month - 1 || parts.tm_mday != day)) return std::nullopt;
  if (civil < 0 || civil >= static_cast<i64>(kLastUnixSecond)) return std::nullopt;
  const auto at = [&](i64 east) {
    return static_cast<u64>(std::max<i64>(civil - east, 0)) * kNsPerSecond + time.fraction_ns;
  };
  if (time.east_seconds) return ClockReading{at(*time.east_seconds)};

  const i64 before = local_parts(civil - kSecondsPerDay).tm_gmtoff;
  const i64 after = local_parts(civil + kSecondsPerDay).tm_gmtoff;
  const auto holds = [&](i64 east) {
    const std::tm local = local_parts(civil - east);
    return local.tm_gmtoff == east && (time.abbreviation.empty() || plain_spelling(local.tm_zone) == time.abbreviation);
  };
  if (holds(before) != holds(after)) return ClockReading{at(holds(before) ? before : after)};
  if ((before == after && holds(before)) || !time.second_of_day) return ClockReading{at(before)};
  ClockReading reading{.unix_ns = at(before), .skipped = !holds(before)};
  const std::string local = parts_text(parts_in_zone(civil, 0), "%F %T");
  reading.spellings.push_back(fmt::format("'{} {}'", local, offset_text(before)));
  if (after != before) reading.spellings.push_back(fmt::format("'{} {}'", local, offset_text(after)));
  return reading;
}

// Those of the days, or of the years, around a moment, in order.
std::vector<ClockReading> readings_near(const TypedTime& time, u64 near_ns, u64 now_ns) {
  const std::tm near = parts_in_zone(unix_seconds(time.days_ago ? now_ns : near_ns), time.east_seconds);
  const int year = near.tm_year + 1900;
  const int reach = !time.recurs() ? 0 : time.month != 0 ? 4 : 2;
  std::vector<ClockReading> readings;
  for (int step = -reach; step <= reach; ++step) {
    const auto reading =
        time.month != 0 ? read_on_day(time, time.year.value_or(year + step), time.month, time.day)
                        : read_on_day(time, year, near.tm_mon + 1, near.tm_mday + step - time.days_ago.value_or(0));
    if (reading) readings.push_back(*reading);
  }
  return readings;
}

enum class ClockSide : u8 { NotAfter, NotBefore };

// The moment that `time` means, which is the nearest to `bound_ns` on that side if it could be several.
Result<u64> moment_of(const TypedTime& time, ClockSide side, u64 bound_ns, u64 now_ns) {
  if (time.exact_ns) return *time.exact_ns;
  std::vector<ClockReading> readings = readings_near(time, bound_ns, now_ns);
  if (time.recurs()) {
    std::erase_if(readings, [&](const ClockReading& reading) {
      return side == ClockSide::NotAfter ? reading.unix_ns > bound_ns : reading.unix_ns < bound_ns;
    });
  }
  if (readings.empty()) return not_a_clock_time(time, "has a date that does not exist, or is not from 1970 to 2254");
  const ClockReading& reading = side == ClockSide::NotAfter ? readings.back() : readings.front();
  if (reading.spellings.empty()) return reading.unix_ns;
  return not_a_clock_time(time,
                          reading.spellings.size() == 1 ? "names a zone that was not in force here on that day"
                          : reading.skipped ? "did not happen here: daylight saving put the clocks forward past it"
                                            : "happened twice here: daylight saving put the clocks back",
                          "give the offset: " + join(reading.spellings, " or "));
}

// The latest moment that a recurring time may mean when nothing else dates it.
u64 latest_meant(const TypedTime& time, u64 now_ns, std::optional<ClockRange> data) {
  const u64 last_ns = data ? std::min(data->until_ns, now_ns) : now_ns;
  // "Dec 31 23:00" at noon on that day is not last year's.
  if (time.month != 0) return std::min(last_ns + 182 * kNsPerDay, now_ns + 2 * kNsPerDay);
  if (!data || data->since_ns > last_ns) return now_ns;
  // Data of less than a day has one such time in it or nearest to it.
  const u64 length_ns = last_ns - data->since_ns;
  if (length_ns < kNsPerDay) return std::min(now_ns, last_ns + (kNsPerDay - length_ns) / 2);
  // If a history stopped last night, this morning's time must find no data, and not yesterday's.
  return now_ns - last_ns < kNsPerDay ? now_ns : last_ns;
}

// "--since '03:15 UTC' --until 03:20" has one zone.
void share_zone(const TypedTime& from, TypedTime& to) {
  if (!to.has_date() && !to.east_seconds && to.abbreviation.empty()) to.east_seconds = from.east_seconds;
}

std::string zone_text(const std::tm& parts) {
  const std::string_view name = parts.tm_zone;
  if (parts.tm_gmtoff == 0 && (name == "UTC" || name == "GMT")) return std::string(name);
  if (name.empty() || !std::isalpha(static_cast<u8>(name[0]))) return offset_text(parts.tm_gmtoff);
  return fmt::format("{} ({})", name, offset_text(parts.tm_gmtoff));
}

std::string time_of_day_text(u64 unix_ns) {
  const u64 ms = unix_ns % kNsPerSecond / kNsPerMs;
  return parts_text(local_parts(unix_seconds(unix_ns)), "%T") + (ms != 0 ? fmt::format(".{:03}", ms) : "");
}

}  // namespace

std::optional<u64> parse_clock_length(std::string_view typed) {
  static constexpr std::pair<std::string_view, double> kUnits[] = {{" ms msec msecs millisecond milliseconds ", 1e-3},
                                                                   {" s sec secs second seconds ", 1},
                                                                   {" m min mins minute minutes ", 60},
                                                                   {" h hr hrs hour hours ", 3600},
                                                                   {" d day days ", 86400},
                                                                   {" w wk week weeks ", 7 * 86400}};
  std::string text = plain_spelling(typed);
  std::optional<double> seconds;
  while (const auto term = take_match(text, "^[ ,]*(and )?([0-9]*\\.?[0-9]+|an? |one ) ?([a-z]+)")) {
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& candidate) {
      return candidate.first.find(" " + (*term)[3] + " ") != std::string_view::npos;
    });
    if (unit == std::end(kUnits)) return std::nullopt;
    seconds = seconds.value_or(0) + parse_double((*term)[2]).value_or(1) * unit->second;
  }
  if (!seconds || !trim(text).empty() || *seconds >= static_cast<double>(kLastUnixSecond)) return std::nullopt;
  return static_cast<u64>(std::llround(*seconds * 1e6)) * 1000;
}

Result<ClockRange> parse_clock_range(std::string_view since_text, std::string_view until_text, u64 now_ns,
                                     std::optional<ClockRange> data) {
  TypedTime since = PROF_TRY(parse_typed_time(since_text, now_ns));
  TypedTime until = PROF_TRY(parse_typed_time(until_text, now_ns));
  share_zone(since, until);
  share_zone(until, since);
  if (since.later_ns || (until.later_ns && since_text.empty())) {
    return not_a_clock_time(since.later_ns ? since : until, "is in the future",
                            "write '10m ago' for the past; --until +10m means ten minutes after --since");
  }
  if (until.lacks_direction && since.on_calendar()) {
    return not_a_clock_time(until, "could count back from now, or on from --since",
                            fmt::format("write '{0} ago' or '+{0}'", printable(until.text)));
  }
  const auto alone = [&](const TypedTime& time) {
    return moment_of(time, ClockSide::NotAfter, latest_meant(time, now_ns, data), now_ns);
  };

  ClockRange range;
  if (since.recurs() && until.on_calendar() && until.has_date() && (!since.has_date() || until.year)) {
    range.until_ns = PROF_TRY(alone(until));
    range.since_ns = PROF_TRY(moment_of(since, ClockSide::NotAfter, range.until_ns, now_ns));
  } else {
    if (!since_text.empty()) range.since_ns = PROF_TRY(alone(since));
    if (until.later_ns) {
      range.until_ns = range.since_ns + *until.later_ns;
    } else if (until.recurs() && !since_text.empty()) {
      // After "3 days ago", a time of day is the latest one.
      const bool follows = since.on_calendar() || trim(since_text).starts_with('@');
      const u64 from_ns = follows ? range.since_ns : std::max(range.since_ns, now_ns - std::min(now_ns, kNsPerDay));
      range.until_ns = PROF_TRY(moment_of(until, ClockSide::NotBefore, from_ns, now_ns));
    } else if (!until_text.empty()) {
      range.until_ns = PROF_TRY(alone(until));
    }
  }
  if (range.since_ns < range.until_ns) return range;
  return fail_usage(fmt::format("--until ({}) is not after --since ({})", format_clock_time(range.until_ns),
                                format_clock_time(range.since_ns)),
                    "give the earlier time to --since; a date with no time means the start of that day");
}

std::string format_clock_time(u64 unix_ns) {
  const std::tm parts = local_parts(unix_seconds(unix_ns));
  return fmt::format("{} {} {}", parts_text(parts, "%F"), time_of_day_text(unix_ns), zone_text(parts));
}

std::string format_clock_range(ClockRange range) {
  const std::string until = range.until_ns == ClockRange::kNoEnd ? "the end" : format_clock_time(range.until_ns);
  if (range.since_ns == 0) return "the start to " + until;
  const std::tm first = local_parts(unix_seconds(range.since_ns));
  const std::tm last = local_parts(unix_seconds(range.until_ns));
  if (range.until_ns == ClockRange::kNoEnd || zone_text(first) != zone_text(last)) {
    return format_clock_time(range.since_ns) + " to " + until;
  }
  const std::string date = parts_text(first, "%F ");
  return fmt::format("{}{} to {}", date, time_of_day_text(range.since_ns),
                     until.substr(until.starts_with(date) ? date.size() : 0));
}

std::string format_clock_length(u64 ns) {
  if (ns < kNsPerSecond) return fmt::format("{} ms", ns / kNsPerMs);
  if (ns < 10 * kNsPerSecond) return fmt::format("{:.2g} s", static_cast<double>(ns) / 1e9);
  static constexpr std::pair<u64, std::string_view> kUnits[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
  const u64 seconds = (ns + kNsPerSecond / 2) / kNsPerSecond;
  const auto* unit = std::ranges::find_if(kUnits, [&](const auto& candidate) { return candidate.first <= seconds; });
  const u64 rest = seconds % unit->first;
  std::string text = fmt::format("{} {}", seconds / unit->first, unit->second);
  if (rest == 0 || rest < unit[1].first) return text;
  return fmt::format("{} {} {}", text, rest / unit[1].first, unit[1].second);
}

}  // namespace prof
