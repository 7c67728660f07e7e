#include "profile/time_selection.h"

#include <cmath>

#include "base/text.h"

namespace prof {
namespace {

// Exact, which a double is not for a wall clock's nanoseconds.
std::optional<u64> parse_timestamp(std::string_view text) {
  constexpr size_t kDecimals = 9;
  const std::vector<std::string_view> parts = split(text, '.');
  std::string decimals(parts.size() > 1 ? parts[1] : "");
  if (parts.size() > 2 || decimals.size() > kDecimals) return std::nullopt;
  decimals.resize(kDecimals, '0');
  const auto seconds = parse_u64(parts[0]);
  const auto nanoseconds = parse_u64(decimals);
  if (!seconds || !nanoseconds || *seconds >= ~u64{0} / kNsPerSecond) return std::nullopt;
  return *seconds * kNsPerSecond + *nanoseconds;
}

std::optional<TimeRange> parse_range(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, ',');
  const TimeRange all;
  const auto first = ends[0].empty() ? all.first_ns : parse_timestamp(ends[0]);
  const auto last = ends.size() < 2 || ends[1].empty() ? all.last_ns : parse_timestamp(ends[1]);
  if (ends.size() > 2 || !first || !last || *first > *last) return std::nullopt;
  return TimeRange{*first, *last};
}

std::optional<double> parse_percent(std::string_view text) {
  return text.ends_with('%') ? parse_double(text.substr(0, text.size() - 1)) : std::nullopt;
}

std::optional<TimeSelection::Slice> parse_slice(std::string_view text) {
  TimeSelection::Slice slice;
  if (const std::vector<std::string_view> ends = split(text, '-'); ends.size() == 2) {
    const auto from = parse_percent(ends[0]);
    const auto to = parse_percent(ends[1]);
    if (!from || !to) return std::nullopt;
    slice = {*from, *to};
  } else {
    const size_t slash = text.find('/');
    const auto width = parse_percent(text.substr(0, slash));
    const auto number = slash == std::string_view::npos ? 1 : parse_u64(text.substr(slash + 1));
    if (!width || !number || *number == 0) return std::nullopt;
    slice = {*width * static_cast<double>(*number - 1), *width * static_cast<double>(*number)};
  }
  if (std::abs(slice.to_percent - 100) < 1e-9) slice.to_percent = 100;
  if (slice.from_percent >= slice.to_percent || slice.to_percent > 100) return std::nullopt;
  return slice;
}

Failure not_a_time(std::string_view text) {
  return fail_usage(fmt::format("'{}' is not a span of time", text),
                    "give START,STOP in seconds, as 'prof report --header-only' shows them, with the earlier first;\n"
                    "or a slice of the recording, as in 10%/2 (the second tenth) or 30%-40%;\n"
                    "or before or after, for the sides of a capture's trigger");
}

}  // namespace

Result<TimeSelection> parse_time_selection(std::string_view text) {
  TimeSelection selection;
  if (text == "before" || text == "after") {
    selection.side = text == "before" ? TimeSelection::Side::Before : TimeSelection::Side::After;
    return selection;
  }
  if (text.find('%') != std::string_view::npos) {
    for (const std::string_view piece : split(text, ',')) {
      const auto slice = parse_slice(trim(piece));
      if (!slice) return not_a_time(piece);
      selection.slices.push_back(*slice);
    }
    return selection;
  }
  for (const std::string_view piece : split_words(text)) {
    const auto range = parse_range(piece);
    if (!range) return not_a_time(piece);
    selection.ranges.push_back(*range);
  }
  if (selection.ranges.empty()) return not_a_time(text);
  return selection;
}

std::vector<TimeRange> ranges_of(std::span<const TimeSelection::Slice> slices, TimeRange whole) {
  const auto time_at = [&](double percent) {
    return whole.first_ns +
           static_cast<u64>(std::ceil(static_cast<double>(whole.last_ns - whole.first_ns) * percent / 100));
  };
  std::vector<TimeRange> ranges;
  for (const TimeSelection::Slice& slice : slices) {
    const u64 first = time_at(slice.from_percent);
    const u64 end = time_at(slice.to_percent);
    if (slice.to_percent == 100) {
      ranges.push_back({first, whole.last_ns});
    } else {
      ranges.push_back(end > first ? TimeRange{first, end - 1} : TimeRange{1, 0});  // the latter contains nothing
    }
  }
  return ranges;
}

TimeRange range_of(TimeSelection::Side side, u64 trigger_ns) {
  if (side == TimeSelection::Side::After) return {.first_ns = trigger_ns};
  return trigger_ns > 0 ? TimeRange{0, trigger_ns - 1} : TimeRange{1, 0};
}

std::string format_timestamp(u64 time_ns) {
  return fmt::format("{}.{:09}", time_ns / kNsPerSecond, time_ns % kNsPerSecond);
}

}  // namespace prof
