#include "prof/diff_ranges.h"

#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

Result<std::string> some_clock_time(std::string_view text) {
  if (trim(text).empty()) return fail_usage("the time is empty");
  return std::string(text);
}

Result<u64> parse_distance_in_time(std::string_view text) {
  const std::optional<u64> length_ns = parse_clock_length(text);
  if (length_ns.value_or(0) != 0) return *length_ns;
  return fail_usage(fmt::format("'{}' is not a length of time", printable(text)), "write it like 30m, 1d or '1 week'");
}

void choose_clock_range(ProfileInput& input, ClockRange range) {
  input.since_unix_ns = range.since_ns;
  input.until_unix_ns = range.until_ns;
}

}  // namespace

void DiffRanges::declare(CommandLine& line) {
  line.section("Ranges of time");
  line.option("--since", "TIME", "the new side starts then, as in 03:15 or '10m ago'; given twice, the old and the new",
              [this](std::string_view text) -> Status {
                until_before_second_since_ = !untils_.empty();
                sinces_.push_back(PROF_TRY(some_clock_time(text)));
                return {};
              });
  line.option("--until", "TIME", "the new side ends then; given twice, the old and the new",
              [this](std::string_view text) -> Status {
                untils_.push_back(PROF_TRY(some_clock_time(text)));
                return {};
              });
  line.option("--old-since", "TIME", "the old side starts then (default: the same length just before the new)",
              store_parsed(old_.since, some_clock_time));
  line.option("--old-until", "TIME", "the old side ends then", store_parsed(old_.until, some_clock_time));
  line.option("--earlier", "LENGTH", "the old side is the same range this much earlier, as in 1d",
              store_parsed(earlier_ns_, parse_distance_in_time));
}

Status DiffRanges::settle(bool one_input) {
  one_input_ = one_input;
  const std::string remedy =
      "give the old range and then the new: --since 02:00 --until 02:10 --since 03:15 --until 03:25";
  if (sinces_.size() > 2 || untils_.size() > 2 || (untils_.size() == 2 && sinces_.size() != 2))
    return fail_usage("diff compares two ranges, each with one --since and at most one --until", remedy);
  if (int{sinces_.size() == 2} + int{!old_.empty()} + int{earlier_ns_.has_value()} > 1) {
    return fail_usage("the old range is given in two ways",
                      "use one of --earlier, --old-since with --old-until, and a second --since");
  }
  if (sinces_.size() == 2) {
    old_.since = sinces_[0];
    if (untils_.size() == 2 || until_before_second_since_) old_.until = std::exchange(untils_[0], {});
  }
  if (!sinces_.empty()) new_.since = sinces_.back();
  if (!untils_.empty()) new_.until = untils_.back();
  if (new_.since.empty() && (one_input || earlier_ns_))
    return fail_usage("the new range has no start", "add --since, as in --since 03:15 --until 03:25");
  const u64 now_ns = clock_ns(CLOCK_REALTIME);
  for (const Texts* texts : {&old_, &new_}) PROF_TRY(parse_clock_range(texts->since, texts->until, now_ns));
  return {};
}

Result<Recording> DiffRanges::open_new(ProfileInput& input) const {
  input.since_text = new_.since;
  input.until_text = new_.until;
  return open_input(input);
}

// An end that was left out gives it the new range's length, as far as it keeps clear of that.
ClockRange DiffRanges::with_both_ends(ClockRange range, ClockRange new_range) const {
  const u64 length_ns = new_range.until_ns - new_range.since_ns;
  if (old_.until.empty()) {
    range.until_ns = range.since_ns + length_ns;
    if (one_input_ && range.since_ns < new_range.since_ns)
      range.until_ns = std::min(range.until_ns, new_range.since_ns);
  } else if (old_.since.empty()) {
    range.since_ns = range.until_ns - std::min(range.until_ns, length_ns);
  }
  return range;
}

Result<ClockRange> DiffRanges::old_range_beside(ClockRange new_range) const {
  if (!old_.empty()) {
    return with_both_ends(PROF_TRY(parse_clock_range(old_.since, old_.until, clock_ns(CLOCK_REALTIME), new_range)),
                          new_range);
  }
  const u64 shift_ns = std::min(earlier_ns_.value_or(new_range.until_ns - new_range.since_ns), new_range.since_ns);
  return ClockRange{new_range.since_ns - shift_ns, new_range.until_ns - shift_ns};
}

Result<Recording> DiffRanges::open_old(ProfileInput& input, ClockRange new_range) const {
  if (one_input_ || earlier_ns_) {
    const ClockRange range = PROF_TRY(old_range_beside(new_range));
    if (one_input_ && !is_empty(common_part(range, new_range))) {
      return fail_usage(
          fmt::format("{} overlaps the new range, {}", format_clock_range(range), format_clock_range(new_range)),
          "choose ranges that are apart, or their common samples would hide a change");
    }
    choose_clock_range(input, range);
    return open_input(input);
  }
  if (old_.empty()) return open_new(input);
  input.since_text = old_.since;
  input.until_text = old_.until;
  Recording recording = PROF_TRY(open_input(input));
  if (!new_.empty()) choose_clock_range(input, with_both_ends(input.clock_range(), new_range));
  return recording;
}

}  // namespace prof
