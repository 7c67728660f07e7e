#include "diff/wording.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "export/exported_events.h"

namespace prof {
namespace {

// With three or four digits: "1.25 s", "310 ms", "4.20 M".
std::string format_cost(const Comparison& comparison, double cost) {
  constexpr std::array<std::string_view, 4> kTimes = {" ns", " us", " ms", " s"};
  constexpr std::array<std::string_view, 4> kCounts = {"", " k", " M", " G"};
  if (cost == 0) return "0";
  const bool is_time = counts_nanoseconds(comparison.event());
  if (cost < 0.1) return fmt::format("{:.2g}{}", cost, is_time ? kTimes[0] : kCounts[0]);
  size_t step = 0;
  for (; step + 1 < kTimes.size() && cost >= 999.5; ++step) cost /= 1000;
  const bool whole_number = step == 0 && cost == std::round(cost);
  const int decimals = whole_number || cost >= 99.95 ? 0 : cost >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f}{}", cost, decimals, (is_time ? kTimes : kCounts)[step]);
}

}  // namespace

std::array<std::string, 5> change_cells(const Comparison& comparison, const CostChange& change) {
  const double amount = change.amount();
  const std::string_view sign = amount > 0 ? "+" : amount < 0 ? "-" : "";
  return {format_cost(comparison, change.before), format_cost(comparison, change.after),
          fmt::format("{}{}", sign, format_cost(comparison, std::abs(amount))),
          change.before == 0 ? "-" : fmt::format("{}{:.1f}%", sign, 100 * std::abs(amount) / change.before),
          format_cost(comparison, change.noise)};
}

std::string_view verdict_on(const CostChange& change) {
  if (!change.marked()) return "same";
  return change.amount() > 0 ? "more" : "less";
}

std::string remark_on(const Comparison& comparison, const FunctionChange& row) {
  const MatchedProfile::Function& function = comparison.matched.functions[row.function];
  const auto [before, after] = function.presence;
  if (!function.old_name.empty()) return "was " + function.old_name;
  if (before == after) return before == Presence::Inlined ? "inlined" : "";
  if (before == Presence::Absent || after == Presence::Absent)
    return before == Presence::Absent ? "only in new" : "only in old";
  return before == Presence::Inlined ? "inlined in old" : "inlined in new";
}

std::string describe_diff_side(const Comparison& comparison, bool is_new) {
  const u64 samples = is_new ? comparison.whole.samples_after : comparison.whole.samples_before;
  const Comparison::Side& side = comparison.sides[is_new ? 1 : 0];
  std::vector<std::string> amounts;
  amounts.reserve(side.work.size());
  for (const double amount : side.work) amounts.push_back(fmt::format("{:.12g}", amount));
  return fmt::format("{}: {} ({}{}{})", is_new ? "New" : "Old", printable(join(side.files, " ")),
                     count_of(samples, comparison.event().timed_calls ? "call" : "sample"),
                     amounts.empty() ? "" : "; work ", join(amounts, ", "));
}

std::vector<std::string> describe_diff_ranges(const Comparison& comparison, bool is_new) {
  const Comparison::Side& side = comparison.sides[is_new ? 1 : 0];
  std::vector<std::string> lines;
  for (size_t run = 0; run < side.files.size(); ++run) {
    if (!side.ranges[run]) continue;
    for (const std::string& line : describe_coverage(*side.ranges[run]))
      lines.push_back(side.files.size() == 1 ? line : fmt::format("{}: {}", printable(side.files[run]), line));
  }
  return lines;
}

std::string describe_whole_change(const Comparison& comparison) {
  const Profile::Event& event = comparison.event();
  const CostChange& whole = comparison.whole;
  const auto [before, after, amount, percent, noise] = change_cells(comparison, whole);
  const std::string what = event.wall                  ? "Wall time"
                           : event.timed_calls         ? "Time in calls"
                           : counts_nanoseconds(event) ? "CPU time"
                                                       : printable(event.name);
  return fmt::format("{} per {}: {} -> {}, {}{}, {} the noise of {}", what,
                     comparison.per == "unit" ? "unit of work" : comparison.per, before, after,
                     whole.amount() == 0 ? "no change" : amount,
                     whole.before == 0 || whole.amount() == 0 ? "" : fmt::format(" ({})", percent),
                     whole.marked() ? "beyond" : "within", noise);
}

std::string describe_noise(const Comparison& comparison) {
  const std::string allowance = fmt::format("allowing for {}", count_of(comparison.comparisons, "comparison"));
  if (comparison.has_parts()) {
    return fmt::format("Noise: sampling error and the spread of the ranges' {} and {} parts, {}",
                       comparison.sides[0].parts, comparison.sides[1].parts, allowance);
  }
  if (comparison.knows_spread()) {
    return fmt::format("Noise: sampling error and the spread of {} runs, {}", comparison.matched.profile.events.size(),
                       allowance);
  }
  if (!comparison.allows_for_drift) {
    return fmt::format("Noise: only sampling error is known, {}; runs vary too, so give several with --old and --new",
                       allowance);
  }
  if (!comparison.shared_factor) {
    return fmt::format(
        "Noise: sampling error and drift within each run, {}; several runs a side would show how the "
        "machine varies",
        allowance);
  }
  return fmt::format(
      "Noise: sampling error, drift within each run, and a shift of {:+.1f}% that all functions share, {}",
      100 * (*comparison.shared_factor - 1), allowance);
}

std::string describe_gate(const Comparison& comparison, const RegressionGate& gate) {
  using Outcome = RegressionGate::Outcome;
  const CostChange& whole = comparison.whole;
  const std::string reason = printable(gate.reason.message);
  const std::string size =
      whole.before == 0 ? "from nothing" : fmt::format("{:.1f}%", 100 * std::abs(whole.amount()) / whole.before);
  const std::string figures =
      fmt::format("the cost {} {}, and the limit is {:g}%", whole.amount() < 0 ? "fell" : "rose", size, gate.percent);
  if (gate.outcome == Outcome::Failed)
    return fmt::format("regression: {}{}{}", figures, reason.empty() ? "" : "; ", reason);
  if (gate.outcome == Outcome::WithinNoise) return fmt::format("inconclusive: {}, but {}", figures, reason);
  if (gate.outcome == Outcome::Undecided) return fmt::format("no verdict: {}, but {}", figures, reason);
  std::string text = fmt::format("no regression above {:g}%", gate.percent);
  if (comparison.per == "second") text += " if the load was the same";
  if (whole.before > 0 && whole.amount() + whole.noise > gate.limit)
    text += fmt::format(", though noise could hide one of up to {:.1f}%",
                        100 * (whole.amount() + whole.noise) / whole.before);
  return text;
}

}  // namespace prof
