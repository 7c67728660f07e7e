#include "diff/gate.h"

#include <algorithm>

#include "diff/work.h"

namespace prof {
namespace {

// The machine alone seldom causes a larger rise, so the gate fails on it even if all functions share it.
constexpr double kUsualMachineRise = 0.4;
constexpr double kTolerableDoubt = 0.005;  // of the old cost

constexpr std::string_view kWorkRemedy =
    "give the requests or other work that each side did, as in --work 50000,48000; if it was the same, --work 1,1";

// What keeps a rise from showing, though one that does show is real.
std::optional<Notice> what_may_hide_a_rise(const Comparison& comparison, const WholeEvidence& evidence,
                                           std::span<const DiffRun> runs, const DiffOptions& options, double limit) {
  const std::string remedy = "record again at a lower rate (-F), or with larger buffers (-m)";
  for (const DiffRun& run : runs) {
    const bool keeps_whole = run.compared().wall && options.chooses_all();
    if (run.missed.unmeasured && !keeps_whole)
      return Notice{fmt::format("an unknown part of the cost is missing from {}", run.file), remedy};
    if (options.per_second && options.work.empty() && run.is_new && may_be_saturated(run)) {
      return Notice{fmt::format("the work done is unknown: {} was busy for over half the time, so a slower program may "
                                "just have done less in each second",
                                run.file),
                    "add the requests that each side served in a second, as in --work 5000,4800"};
    }
  }
  const double before = comparison.whole.before;
  if (evidence.most_rise <= limit || evidence.most_rise - evidence.least_rise <= kTolerableDoubt * before)
    return std::nullopt;
  return Notice{"the samples that were lost or throttled may hide a rise above the limit", remedy};
}

}  // namespace

std::optional<Notice> doubt_about_work(std::span<const DiffRun> runs, const DiffOptions& options) {
  const auto is_open = [](const DiffRun& run) { return !run.open_end.empty(); };
  // Over a fixed time, threads' lives add up to the same whatever they do.
  if (runs[0].compared().wall && options.chooses_all() && (options.per_second || std::ranges::all_of(runs, is_open))) {
    return Notice{"over a fixed time, the whole wall time only counts threads, which leaves nothing to judge",
                  "choose a part, as with --state running,disk or -S FUNCTION --children"};
  }
  const auto has_gaps = [](const DiffRun& run) { return run.coverage && !run.coverage->gaps.empty(); };
  const auto gapped = std::ranges::find_if(runs, has_gaps);
  if (gapped != runs.end() && !options.work.empty() && !options.per_second) {
    return Notice{fmt::format("the work done is unknown: {} has no data for a part of its range", gapped->file),
                  "give --work the requests in a second, and add --per-second"};
  }
  const auto open = std::ranges::find_if(runs, is_open);
  if (open == runs.end() || options.per_second || !options.work.empty()) return std::nullopt;
  return Notice{fmt::format("the work done is unknown: {} {}, so a slower program may just have done less", open->file,
                            open->open_end),
                std::string(kWorkRemedy)};
}

RegressionGate apply_gate(const Comparison& comparison, const WholeEvidence& evidence, std::span<const DiffRun> runs,
                          const DiffOptions& options, double percent) {
  using Outcome = RegressionGate::Outcome;
  const CostChange& whole = comparison.whole;
  const double limit = whole.before * percent / 100;
  if (auto doubt = doubt_about_work(runs, options)) return {percent, limit, Outcome::Undecided, std::move(*doubt)};

  const auto old_lacks_cost = [](const DiffRun& run) { return !run.is_new && run.missed.unmeasured; };
  if (evidence.least_rise > limit && std::ranges::none_of(runs, old_lacks_cost)) {
    double marked = 0;
    for (const FunctionChange& row : comparison.functions) marked += row.self.marked() ? row.self.amount() : 0;
    if (whole.marked() || marked > limit) return {percent, limit, Outcome::Failed};
    if (evidence.beyond_sampling) {
      const bool large = evidence.least_rise > kUsualMachineRise * whole.before;
      return {percent, limit, large ? Outcome::Failed : Outcome::Undecided,
              Notice{large ? "the table allows for a slower machine, but that seldom explains so large a rise"
                           : "one recording a side cannot tell this rise from a slower machine",
                     "record each side three times, in turn, and give --old and --new"}};
    }
  }
  if (auto doubt = what_may_hide_a_rise(comparison, evidence, runs, options, limit))
    return {percent, limit, Outcome::Undecided, std::move(*doubt)};
  if (whole.amount() <= limit) return {percent, limit, Outcome::Passed};
  return {percent, limit, Outcome::WithinNoise, {"noise could explain it", "record more runs, or longer ones"}};
}

}  // namespace prof
