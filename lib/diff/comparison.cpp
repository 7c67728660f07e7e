#include "diff/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "diff/stable_names.h"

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
  const Attr& attr = run.compared().attr;
  if (run.compared().wall && attr.sample_period != 0)
    return attr.freq ? 1e9 / static_cast<double>(attr.sample_freq) : static_cast<double>(attr.sample_period);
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

// Every run's cost for the whole, and for each function by itself and with its callees.
class CostTable {
 public:
  CostTable(const Profile& profile, std::span<const RunScale> scales)
      : runs_(scales.size()), whole_(runs_), self_(runs_ * profile.functions.size()), total_(self_.size()) {
    std::vector<const Profile::Entry*> counted_for(profile.functions.size());
    for (const Profile::Entry& entry : profile.entries) {
      const RunCost cost = cost_of(entry, scales[entry.event], profile.events[entry.event].wall);
      const std::span<const LocationId> stack = profile.locations_of(entry.stack);
      add(whole_[entry.event], cost);
      add(self_[profile.frames_of(stack[0]).back().function * runs_ + entry.event], cost);
      for (const LocationId location : stack) {
        for (const Profile::Frame& frame : profile.frames_of(location)) {
          if (std::exchange(counted_for[frame.function], &entry) != &entry)
            add(total_[frame.function * runs_ + entry.event], cost);
        }
      }
    }
  }

  NoiseModel::Measure whole() const { return whole_; }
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

  static void add(RunCost& sum, const RunCost& cost) {
    sum.samples += cost.samples;
    sum.period += cost.period;
    sum.extra_variance += cost.extra_variance;
  }

  size_t runs_;
  std::vector<RunCost> whole_;
  std::vector<RunCost> self_;
  std::vector<RunCost> total_;
};

void judge_costs(Comparison& comparison, std::span<const RunScale> scales, NameForm form) {
  const Profile& profile = comparison.matched.profile;
  const CostTable costs(profile, scales);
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
  const NoiseModel model(scales, compared, own);
  comparison.whole = model.judge_whole(costs.whole());
  comparison.comparisons = model.comparisons();

  const FunctionNames names(profile, form);
  parallel_for(rows.size(), [&](size_t index) {
    FunctionChange& row = rows[index];
    row.name = names.of(row.function);
    row.self = model.judge_function(costs.self(row.function));
    row.total = row.has_callees ? model.judge_function(costs.total(row.function)) : row.self;
  });
  const auto rank = [&](const FunctionChange& row) {
    return std::tuple(!row.self.marked(), !row.total.marked(), -std::abs(row.self.amount()),
                      -std::abs(row.total.amount()), std::string_view(row.name.full),
                      std::string_view(comparison.binary_of(row)));
  };
  std::ranges::sort(rows, {}, rank);
}

RegressionGate apply_gate(const Comparison& comparison, double percent) {
  RegressionGate gate{percent, comparison.whole.before * percent / 100};
  if (comparison.whole.amount() <= gate.limit) return gate;
  double marked = 0;
  for (const FunctionChange& row : comparison.functions) marked += row.self.marked() ? row.self.amount() : 0;
  const bool real = comparison.whole.marked() || marked > gate.limit;
  gate.outcome = real ? RegressionGate::Outcome::Failed : RegressionGate::Outcome::WithinNoise;
  return gate;
}

// Over a fixed time, threads' lives add up to the same whatever they do.
Status check_wall_whole(Comparison& comparison, std::span<const DiffRun> runs, const DiffOptions& options) {
  const bool whole_lives = !options.by_state && options.code.symbols.empty() && options.code.dsos.empty();
  const bool fixed_time = options.per_second || std::ranges::all_of(runs, &DiffRun::open_ended);
  if (!comparison.event().wall || !whole_lives || !fixed_time) return {};
  const Notice notice{"over a fixed time, the whole wall time only counts threads and cannot show a slowdown",
                      "choose a part, as with --state running,disk or -S FUNCTION --children"};
  if (options.fail_above_percent) return fail("--fail-above has nothing to judge: " + notice.message, notice.remedy);
  comparison.warnings.push_back({"duration", notice});
  return {};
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
  Comparison comparison{.per_second = options.per_second, .has_totals = common.callers};
  std::vector<RunScale> scales;
  for (const DiffRun& run : runs) {
    if (options.per_second && run.seconds == 0)
      return fail(fmt::format("{} does not say how long it lasted", run.file), "leave out --per-second");
    scales.push_back({run.is_new, options.per_second ? run.seconds : 1, usual_period_of(run)});
    Comparison::Side& side = comparison.sides[run.is_new ? 1 : 0];
    side.files.push_back(run.file);
    side.exposure += scales.back().exposure;
    comparison.complete &= run.profile.damage.empty();
  }
  comparison.matched = match_runs(runs, common);
  comparison.warnings = find_biases(runs, common, comparison.matched, options.per_second);
  for (Notice& notice : choice) comparison.warnings.push_back({"event", std::move(notice)});
  PROF_TRY(check_wall_whole(comparison, runs, options));
  PROF_TRY(filter_code(comparison, runs, options.code));
  judge_costs(comparison, scales, options.names);
  if (options.fail_above_percent) comparison.gate = apply_gate(comparison, *options.fail_above_percent);
  return comparison;
}

}  // namespace prof
