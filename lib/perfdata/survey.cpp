#include "perfdata/survey.h"

#include <algorithm>

#include "base/units.h"
#include "records/timed_call.h"

namespace prof {
namespace {

constexpr const char* kMoreLockedMemory = "more locked memory for the rings (ulimit -l)";

std::string larger_ring(const Losses& lost) { return lost.rings_shrunk ? kMoreLockedMemory : "a larger ring (-m)"; }

}  // namespace

bool samples_only_timers(const EventTable& events) {
  return std::all_of(events.all().begin(), events.all().end(),
                     [](const RecordedEvent& event) { return is_clock(event.attr) || is_dummy(event.attr); });
}

void keep_own_losses(Losses& lost, const Metadata& metadata) {
  lost.samples = std::min(lost.samples, metadata.own_lost_samples.value_or(lost.samples));
  lost.maybe_of_others = lost.samples != 0 && metadata.shares_rings && !metadata.own_lost_samples;
  lost.rings_shrunk = metadata.rings_shrunk;
  lost.times_calls = std::ranges::any_of(metadata.events, holds_timed_calls);
  lost.copies_stacks =
      std::ranges::any_of(metadata.events, [](const RecordedEvent& one) { return one.attr.sample_stack_user != 0; });
}

std::string remedy_for_lost_samples(const Losses& lost) {
  if (lost.times_calls) return fmt::format("record with {}, or keep fewer calls with --slower-than", larger_ring(lost));
  if (lost.maybe_by_timer) {
    return "no ring reported being full, so the kernel's timer probably fell behind: record at a lower rate (-F);\n"
           "if the recorder was stopped or starved as the run ended, record with " +
           larger_ring(lost);
  }
  return fmt::format(
      fmt::runtime(lost.copies_stacks ? "record with {}, a lower rate (-F), or the smaller samples of --call-graph fp"
                                      : "record with {} or a lower rate (-F)"),
      larger_ring(lost));
}

std::vector<Notice> explain_losses(const Losses& lost, u64 kept_samples) {
  std::vector<Notice> found;
  if (lost.samples > 0) {
    const auto missing = static_cast<double>(lost.samples);
    found.push_back(
        {fmt::format("{} lost, {:.2f}% of those taken, so shares may be skewed{}", count_of(lost.samples, "sample"),
                     100 * missing / (missing + static_cast<double>(kept_samples)),
                     lost.maybe_of_others ? "; some may have been of tasks outside the target" : ""),
         remedy_for_lost_samples(lost)});
  }
  if (lost.side_band > 0) {
    found.push_back({fmt::format("{} lost, so some names may be missing or wrong",
                                 count_of(lost.side_band, "mapping or task record")),
                     "record with " + larger_ring(lost)});
  }
  if (lost.throttles > 0) {
    found.push_back({fmt::format("the kernel throttled sampling {}, so busy spells are under-counted",
                                 count_of(lost.throttles, "time")),
                     "record at a lower rate (-F), or raise kernel.perf_event_max_sample_rate"});
  }
  if (lost.trace_gaps > 0) {
    found.push_back({fmt::format("the trace was truncated {}, so it has gaps", count_of(lost.trace_gaps, "time")),
                     fmt::format("record with {}, or trace less with --filter",
                                 lost.rings_shrunk ? kMoreLockedMemory : "a larger AUX buffer (-m ,SIZE)")});
  }
  return found;
}

}  // namespace prof
