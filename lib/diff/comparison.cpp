#include "diff/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "diff/gate.h"
#include "diff/machine_drift.h"
#include "diff/range_parts.h"
#include "diff/stable_names.h"
#include "profile/stack_roots.h"
#include "samples/sampling_interval.h"

namespace prof {
namespace {

// A binary may be asked for by any name that it has had, and a function with or without its suffixes.
Filter in_matched_terms(const Filter& code, const MatchedProfile& matched) {
  Filter filter{.in_callers = code.in_callers};
  for (const std::string& symbol : code.symbols) filter.symbols.push_back(without_compiler_suffixes(symbol));
  for (const std::string& wanted : code.dsos) {
    const size_t before = filter.dsos.size();
    for (ImageId image = 0; image < matched.image_aliases.size(); ++image) {
      if (std::ranges::count(matched.image_aliases[image], wanted) != 0)
        filter.dsos.push_back(matched.profile.images[image].name);
    }
    if (filter.dsos.size() == before) filter.dsos.push_back(wanted);
  }
  return filter;
}

// The samples of one entry are taken to weigh the same.
double squared_periods(Weight weight) {
  return std::pow(static_cast<double>(weight.period), 2) / static_cast<double>(std::max<u64>(weight.samples, 1));
}

// Of the sample that a random moment on the CPU falls in.
double usual_period_of(const DiffRun& run) {
  const u64 interval_ns = sampling_interval_ns(run.compared().attr);
  if (run.compared().wall && interval_ns != 0) return static_cast<double>(interval_ns);
  double periods = 0;
  double squares = 0;
  for (const Profile::Entry& entry : run.profile.entries) {
    if (entry.event != run.event || entry.state != ThreadState::Running) continue;
    periods += static_cast<double>(entry.weight.period);
    squares += squared_periods(entry.weight);
  }
  if (periods > 0) return squares / periods;
  const Weight all = run.unfiltered[run.event];
  return static_cast<double>(all.period) / static_cast<double>(std::max<u64>(all.samples, 1));
}

// Every run's cost for the whole, and for each function by itself and with its callees. Each part of a range is a run.
class CostTable {
 public:
  CostTable(const Profile& profile, std::span<const DiffRun> runs, std::span<const RunScale> scales)
      : runs_(scales.size()),
        whole_(runs_),
        cut_(runs_),
        self_(runs_ * profile.functions.size()),
        total_(self_.size()) {
    std::vector<const Profile::Entry*> counted_for(profile.functions.size());
    for (const Profile::Entry& entry : profile.entries) {
      const size_t run = runs_ == runs.size() ? entry.event : entry.event * runs[0].part_shares.size() + entry.slice;
      RunCost cost = cost_of(entry, scales[run], profile.events[entry.event].wall);
      const std::span<const LocationId> stack = profile.locations_of(entry.stack);
      const FunctionId leaf = profile.frames_of(stack[0]).back().function;
      if (runs_ == 2 && clears_new_pages(profile.functions[leaf])) cost.clearing = cost.period;
      add(whole_[run], cost, entry.slice);
      if (is_cut(profile.stacks[entry.stack].end)) add(cut_[run], cost, entry.slice);
      add(self_[leaf * runs_ + run], cost, entry.slice);
      for (const LocationId location : stack) {
        for (const Profile::Frame& frame : profile.frames_of(location)) {
          if (std::exchange(counted_for[frame.function], &entry) != &entry)
            add(total_[frame.function * runs_ + run], cost, entry.slice);
        }
      }
    }
  }

  NoiseModel::Measure whole() const { return whole_; }
  NoiseModel::Measure cut() const { return cut_; }  // stacks
  NoiseModel::Measure self(FunctionId id) const { return std::span(self_).subspan(id * runs_, runs_); }
  NoiseModel::Measure total(FunctionId id) const { return std::span(total_).subspan(id * runs_, runs_); }

 private:
  RunCost cost_of(const Profile::Entry& entry, const RunScale& scale, bool wall) const {
    const auto period = static_cast<double>(entry.weight.period);
    double squares = squared_periods(entry.weight);
    // Waits are timed, not sampled, so only other runs can tell how they vary. Without any, all that a thread waited
    // at one stack is taken as one event, which might as well not have happened.
    if (wall && runs_ > 2) squares = 0;
    if (wall && runs_ == 2 && entry.state != ThreadState::Running) squares = period * period;
    return {entry.weight.samples, period, std::max(0.0, squares - scale.usual_period * period)};
  }

  static void add(RunCost& sum, const RunCost& cost, u16 slice) {
    sum.samples += cost.samples;
    sum.period += cost.period;
    sum.extra_variance += cost.extra_variance;
    sum.clearing += cost.clearing;
    sum.by_slice[slice] += cost.period;
  }

  size_t runs_;
  std::vector<RunCost> whole_;
  std::vector<RunCost> cut_;
  std::vector<RunCost> self_;
  std::vector<RunCost> total_;
};

// The least and the most that a cost rose. Samples are lost in spells, so all that a run missed may have been one
// function's, or none.
std::pair<double, double> bounds_of_rise(NoiseModel::Measure measure, std::span<const DiffRun> runs,
                                         std::span<const RunScale> scales, bool is_whole) {
  std::array<double, 2> least{};
  std::array<double, 2> most{};
  std::array<double, 2> exposure{};
  size_t part = 0;
  for (const DiffRun& run : runs) {
    const MissedSamples& missed = run.missed;
    const size_t side = run.is_new ? 1 : 0;
    const double usual_period = scales[part].usual_period;
    RunCost cost;
    for (const size_t end = part + run.part_shares.size(); part < end; ++part) {
      cost.samples += measure[part].samples;
      cost.period += measure[part].period;
      exposure[side] += scales[part].exposure / missed.kept_share();
    }
    const bool has_all = is_whole && cost.samples == missed.kept && missed.kept != 0;
    const double period = has_all ? cost.period / static_cast<double>(cost.samples) : usual_period;
    least[side] += cost.period + (has_all ? missed.lost * period : 0);
    most[side] += cost.period + missed.count() * period;
  }
  return {least[1] / exposure[1] - most[0] / exposure[0], most[1] / exposure[1] - least[0] / exposure[0]};
}

void allow_for_bounds(CostChange& change, std::pair<double, double> rise) {
  change.noise += std::max(0.0, change.amount() >= 0 ? change.amount() - rise.first : rise.second - change.amount());
}

// A caller is missing from the stacks that were cut below it. This is how much more of that the new side has.
double rise_in_cut_cost(const CostChange& cut, const CostChange& whole) {
  if (whole.before == 0 || whole.after == 0) return 0;
  return (cut.after / whole.after - cut.before / whole.before) * std::min(whole.before, whole.after);
}

WholeEvidence judge_costs(Comparison& comparison, std::span<const DiffRun> runs, std::span<const RunScale> scales,
                          const std::optional<MachineDrift>& drift, NameForm form) {
  const Profile& profile = comparison.matched.profile;
  const CostTable costs(profile, runs, scales);
  const auto is_sampled = [](const RunCost& cost) { return cost.samples != 0; };
  std::vector<NoiseModel::Measure> own;
  std::vector<NoiseModel::Measure> compared;
  std::vector<FunctionChange>& rows = comparison.functions;
  for (FunctionId id = 0; id < profile.functions.size(); ++id) {
    if (std::ranges::none_of(costs.total(id), is_sampled)) continue;
    rows.push_back({.function = id, .has_callees = !std::ranges::equal(costs.self(id), costs.total(id))});
    own.push_back(costs.self(id));
    if (rows.back().has_callees) compared.push_back(costs.total(id));
  }
  compared.insert(compared.end(), own.begin(), own.end());
  const NoiseModel model(scales, compared, own, comparison.has_parts() ? SpreadOf::CheaperSide : SpreadOf::BothSides);
  comparison.comparisons = model.comparisons();

  CostChange& whole = comparison.whole = model.judge_whole(costs.whole());
  const auto whole_rise = bounds_of_rise(costs.whole(), runs, scales, true);
  const WholeEvidence evidence{whole_rise.first > whole.noise, whole_rise.first, whole_rise.second};
  if (drift) drift->widen_noise(whole, costs.whole(), MachineDrift::errors_for(kChanceForEach));
  allow_for_bounds(whole, whole_rise);

  const double errors = MachineDrift::errors_for(kChanceForEach / static_cast<double>(model.comparisons()));
  const auto judge = [&](NoiseModel::Measure measure, bool in_kernel) {
    CostChange change = model.judge_function(measure);
    if (drift) drift->widen_noise(change, measure, errors);
    if (drift && in_kernel) change.noise = std::max(change.noise, drift->kernel_noise());
    allow_for_bounds(change, bounds_of_rise(measure, runs, scales, false));
    return change;
  };
  const double more_cut = rise_in_cut_cost(model.judge_whole(costs.cut()), whole);
  const FunctionNames names(profile, form);
  parallel_for(rows.size(), [&](size_t index) {
    FunctionChange& row = rows[index];
    row.name = names.of(row.function);
    row.total = row.self = judge(costs.self(row.function), row.name.in_kernel);
    if (!row.has_callees) return;
    row.total = judge(costs.total(row.function), row.name.in_kernel);
    row.total.noise += std::max(0.0, row.total.amount() >= 0 ? -more_cut : more_cut);
  });
  const auto rank = [&](const FunctionChange& row) {
    return std::tuple(!row.self.marked(), !row.total.marked(), -std::abs(row.self.amount()),
                      -std::abs(row.total.amount()), std::string_view(row.name.full),
                      std::string_view(comparison.binary_of(row)));
  };
  std::ranges::sort(rows, {}, rank);
  return evidence;
}

Status filter_code(Comparison& comparison, std::span<const DiffRun> runs, const Filter& code) {
  Profile& profile = comparison.matched.profile;
  const bool had_samples = !profile.entries.empty();
  std::vector<Notice> unmatched = apply_filter(profile, in_matched_terms(code, comparison.matched)).unmatched;
  if (profile.entries.empty()) {
    if (had_samples && !unmatched.empty()) return fail(unmatched[0].message, unmatched[0].remedy);
    return fail("no sample is left to compare", "check the filters, and that both sides cover user or kernel time");
  }
  for (Notice& notice : unmatched) comparison.warnings.push_back({"filter", std::move(notice)});
  for (size_t run = 0; run < runs.size(); ++run) {
    if (profile.events[run].total.samples != 0) continue;
    comparison.warnings.push_back({"filter",
                                   {fmt::format("no sample of {} was chosen, so its cost counts as 0", runs[run].file),
                                    "a filter must name what it is called on each side, as in -c old,new"}});
  }
  return {};
}

}  // namespace

Result<Comparison> compare_runs(std::span<DiffRun> runs, const DiffOptions& options) {
  std::vector<Notice> choice = PROF_TRY(choose_diff_event(runs, options.event));
  const CommonGround common = common_ground(runs);
  Comparison comparison{.per = !options.work.empty() ? "unit"
                               : options.per_second  ? "second"
                                                     : "run",
                        .has_totals = common.callers};
  divide_ranges(runs);
  std::vector<RunScale> scales;
  for (DiffRun& run : runs) {
    if (options.per_second && run.seconds == 0)
      return fail(fmt::format("{} does not say how long it lasted", run.file), "leave out --per-second");
    settle_costs(run);
    Comparison::Side& side = comparison.sides[run.is_new ? 1 : 0];
    side.files.push_back(run.path);
    side.ranges.push_back(run.coverage);
    side.parts += run.part_shares.size();
    double exposure = run.missed.kept_share() * (options.per_second ? run.seconds : 1);
    if (!options.work.empty()) exposure *= side.work.emplace_back(options.work[&run - runs.data()]);
    const double usual_period = usual_period_of(run);
    for (const double share : run.part_shares) scales.push_back({run.is_new, exposure * share, usual_period});
    side.exposure += exposure;
    comparison.complete &= run.profile.damage.empty();
  }
  comparison.matched = match_runs(runs, common);
  comparison.warnings = find_biases(runs, common, comparison.matched, comparison.per == "run");
  for (Notice& notice : choice) comparison.warnings.push_back({"event", std::move(notice)});
  if (auto doubt = doubt_about_work(runs, options)) comparison.warnings.push_back({"work", std::move(*doubt)});

  // The functions that a filter leaves out still show what the machine did.
  std::optional<MachineDrift> drift;
  comparison.allows_for_drift = !comparison.knows_spread() && depends_on_machine(comparison.event());
  if (comparison.allows_for_drift)
    comparison.shared_factor = drift.emplace(comparison.matched.profile, scales).shared_factor();
  PROF_TRY(filter_code(comparison, runs, options.code));
  const WholeEvidence evidence = judge_costs(comparison, runs, scales, drift, options.names);
  if (options.fail_above_percent)
    comparison.gate = apply_gate(comparison, evidence, runs, options, *options.fail_above_percent);
  return comparison;
}

}  // namespace prof
