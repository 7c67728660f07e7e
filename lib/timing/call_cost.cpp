#include "timing/call_cost.h"

#include <algorithm>

#include "hooks/hit_cost.h"

namespace prof {
namespace {

// Each ProbeStyle but the last has the empty function of its number.
u64 time_in_style_ns(ProbeStyle style) {
  return style == ProbeStyle::SystemCall ? EmptyFunctions::time_system_call_ns()
                                         : EmptyFunctions::time_call_ns(static_cast<size_t>(style));
}

Result<Spans> empty_spans(const std::set<ProbeStyle>& styles, const Roots& roots) {
  const EmptyFunctions empty = PROF_TRY(EmptyFunctions::find(roots));
  Spans spans;
  for (const ProbeStyle style : styles) {
    const auto function = static_cast<size_t>(style);
    if (style == ProbeStyle::SystemCall) {
      spans.system_calls = std::vector<std::string>{"getppid"};
    } else if (style == ProbeStyle::ProbePair) {
      ProbePair& pair = spans.probe_pairs.emplace_back();
      pair.start.sites.push_back(empty.entry(function));
      pair.end.sites.push_back(empty.second_no_op());
    } else {
      FunctionBody body{.entry = empty.entry(function), .returns = {empty.exit(function)}};
      body.bears_return_probe = style <= ProbeStyle::SteppedWithReturnProbe;
      spans.functions.push_back({.bodies = {body}});
    }
  }
  return spans;
}

}  // namespace

Result<MeasuredCosts> measure_call_costs(const std::set<ProbeStyle>& styles, Kernel& kernel, const Roots& roots) {
  std::map<ProbeStyle, u64> plain_ns;
  for (const ProbeStyle style : styles) plain_ns[style] = time_in_style_ns(style);

  constexpr size_t kCapacity = 64;
  auto timer = PROF_TRY(CallTimer::create(PROF_TRY(empty_spans(styles, roots)), {.capacity = kCapacity}));
  std::unique_ptr<Hooks> hooks = PROF_TRY(open_own_hooks(kernel, roots));
  PROF_TRY(timer->attach(*hooks));
  hooks->turn(true);
  CallCosts costs;
  for (const auto& [style, plain] : plain_ns) costs[style].whole_ns = std::max(time_in_style_ns(style), plain) - plain;
  hooks->turn(false);

  const Timings timings = PROF_TRY(timer->read());
  auto times = timings.spans.begin();
  for (auto& [style, cost] : costs) {
    if (times->calls == 0) return fail("the kernel took prof's probes, but they do not fire");
    cost.inside_ns = std::min(times++->durations.percentile_ns(50), cost.whole_ns);
  }
  auto remove = [hooks = std::move(hooks), timer = std::move(timer)]() mutable {
    hooks.reset();
    timer.reset();
  };
  return MeasuredCosts{std::move(costs), std::async(std::launch::async | std::launch::deferred, std::move(remove))};
}

}  // namespace prof
