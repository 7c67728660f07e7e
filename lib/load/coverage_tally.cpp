#include "load/coverage_tally.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

// Each file has its own reading of the wall clock, and its name is rounded, so abutting ones seem a little apart.
constexpr u64 kLeastGapNs = 2 * kNsPerMs;
constexpr size_t kMostDamagedFilesNamed = 10;

// The parts of `range` that none of `spans` has.
std::vector<ClockRange> parts_outside(std::vector<ClockRange> spans, ClockRange range) {
  std::ranges::sort(spans, {}, &ClockRange::since_ns);
  spans.push_back({range.until_ns, range.until_ns});
  std::vector<ClockRange> parts;
  u64 reached_ns = range.since_ns;
  for (const ClockRange& span : spans) {
    const u64 next_ns = std::min(span.since_ns, range.until_ns);
    if (next_ns > reached_ns && next_ns - reached_ns >= kLeastGapNs) parts.push_back({reached_ns, next_ns});
    reached_ns = std::max(reached_ns, span.until_ns);
  }
  return parts;
}

}  // namespace

Status CoverageTally::add_recording(const Recording& recording) {
  Source source{.path = recording.path(), .held = PROF_TRY(clock_span_of(recording))};
  if (!is_empty(common_part(source.held, asked_))) source.spans.push_back(source.held);
  sources_.push_back(std::move(source));
  return {};
}

void CoverageTally::add_folder(const FolderIndex& folder) {
  sources_.push_back({folder.path, folder.held, true, folder.growing});
}

void CoverageTally::add_interval(const IndexedInterval& interval, const OpenedInterval& opened) {
  if (opened.recording) sources_.back().spans.push_back(opened.span);
  if (opened.damage.empty()) return;
  // What follows the last sample of a killed agent's file is mostly the time until its next run.
  if (!opened.recording) sources_.back().damaged.push_back(interval.by_name);
  if (++damaged_files_ <= kMostDamagedFilesNamed)
    damage_.insert(damage_.end(), opened.damage.begin(), opened.damage.end());
}

std::vector<Notice> CoverageTally::damage() const {
  std::vector<Notice> damage = damage_;
  if (damaged_files_ > kMostDamagedFilesNamed) {
    damage.push_back(
        {fmt::format("there is damage in {}", count_of(damaged_files_ - kMostDamagedFilesNamed, "more file")),
         "a shorter range names them"});
  }
  return damage;
}

void CoverageTally::add_gaps(const Source& source, u64 now_unix_ns, Coverage& coverage) const {
  using Cause = Coverage::Cause;
  const ClockRange held = source.held;
  const u64 future_ns = std::max(now_unix_ns, held.until_ns);
  const std::pair<ClockRange, Cause> eras[] = {{{0, std::min(held.since_ns, future_ns)}, Cause::Before},
                                               {held, Cause::Between},
                                               {{held.until_ns, future_ns}, Cause::After},
                                               {{future_ns, ClockRange::kNoEnd}, Cause::Future}};
  for (const ClockRange& gap : parts_outside(source.spans, coverage.range)) {
    for (auto [era, cause] : eras) {
      const ClockRange part = common_part(gap, era);
      const auto is_long = [](ClockRange span) {
        return !is_empty(span) && span.until_ns - span.since_ns >= kLeastGapNs;
      };
      // Running agents are each a few seconds behind, which is no news unless that time was asked for.
      if (!is_long(part) || (cause == Cause::After && source.growing && asked_.until_ns == ClockRange::kNoEnd))
        continue;
      if (cause != Cause::Future &&
          std::ranges::any_of(source.damaged, [&](ClockRange span) { return is_long(common_part(span, part)); })) {
        cause = Cause::Unreadable;
      }
      coverage.gaps.push_back({part, cause, sources_.size() > 1 ? source.path : ""});
    }
  }
}

Failure CoverageTally::explain_no_data(u64 now_unix_ns) const {
  constexpr size_t kMostListed = 6;
  std::vector<std::string> lines;
  for (const Source& source : std::span(sources_).first(std::min(sources_.size(), kMostListed))) {
    const bool inside = source.is_folder && !is_empty(common_part(source.held, asked_)) && source.damaged.empty();
    lines.push_back(is_empty(source.held) ? source.path + " has no samples"
                                          : fmt::format("{} covers {}{}", source.path, format_clock_range(source.held),
                                                        inside ? ", with a gap at that time" : ""));
  }
  if (asked_.since_ns > now_unix_ns)
    lines.push_back("it is now " + format_clock_time(now_unix_ns / kNsPerSecond * kNsPerSecond));
  for (const Notice& notice : damage()) lines.push_back(notice.message);
  const std::string when = asked_ == ClockRange() ? "that can be read" : "from " + format_clock_range(asked_);
  return fail("there is no data " + when, join(lines, "\n"));
}

Result<Coverage> CoverageTally::finish(ClockRange range, u64 now_unix_ns) const {
  std::vector<ClockRange> spans;
  std::optional<ClockRange> held;
  for (const Source& source : sources_) {
    spans.insert(spans.end(), source.spans.begin(), source.spans.end());
    if (!is_empty(source.held)) widen(held, source.held);
  }
  if (spans.empty() || !held) return explain_no_data(now_unix_ns);
  if (range.since_ns == 0) range.since_ns = held->since_ns;
  if (range.until_ns == ClockRange::kNoEnd) range.until_ns = held->until_ns;
  if (is_empty(range)) return explain_no_data(now_unix_ns);

  Coverage coverage{range, asked_ == ClockRange(), range.until_ns - range.since_ns, spans.size()};
  for (const ClockRange& gap : parts_outside(spans, range)) coverage.covered_ns -= gap.until_ns - gap.since_ns;
  for (const Source& source : sources_) add_gaps(source, now_unix_ns, coverage);
  const bool all_stopped =
      std::ranges::all_of(sources_, [](const Source& one) { return one.is_folder && !one.growing; });
  if (all_stopped && !coverage.whole && asked_.until_ns == ClockRange::kNoEnd &&
      now_unix_ns > range.until_ns + kNsPerSecond)
    coverage.ended_ago_ns = now_unix_ns - range.until_ns;
  return coverage;
}

}  // namespace prof
