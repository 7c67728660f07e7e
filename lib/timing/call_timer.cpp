#include "timing/call_timer.h"

#include <bpf/bpf.h>

#include <algorithm>

#include "hooks/hit_cost.h"

namespace prof {
namespace {

// A sample's copy of the stack cannot be unwound past a return address that the kernel has replaced.
bool uses_return_probe(const FunctionBody& body, const CallOutput& output) {
  return body.bears_return_probe && (output.events == nullptr || !body.blind_exits.empty());
}

ProbeStyle style_of_body(const FunctionBody& body, const CallOutput& output) {
  if (uses_return_probe(body, output))
    return kernel_emulates(body.entry) ? ProbeStyle::EmulatedWithReturnProbe : ProbeStyle::SteppedWithReturnProbe;
  return kernel_emulates(body.entry) ? ProbeStyle::EmulatedWithReturns : ProbeStyle::SteppedWithReturns;
}

}  // namespace

std::vector<std::vector<ProbeStyle>> probe_styles(const Spans& spans, const CallOutput& output) {
  std::vector<std::vector<ProbeStyle>> styles;
  for (const FunctionSites& function : spans.functions) {
    styles.emplace_back();
    for (const FunctionBody& body : function.bodies) styles.back().push_back(style_of_body(body, output));
  }
  styles.insert(styles.end(), spans.probe_pairs.size(), {ProbeStyle::ProbePair});
  if (spans.system_calls) styles.push_back({ProbeStyle::SystemCall});
  return styles;
}

Result<std::unique_ptr<CallTimer>> CallTimer::create(Spans spans, Options options) {
  TimerMaps::Shape shape{.cpus = options.cpus, .capacity = options.capacity};
  for (const FunctionSites& function : spans.functions) shape.names.push_back({function.name, SpanKind::Function});
  for (const ProbePair& pair : spans.probe_pairs)
    shape.names.push_back({fmt::format("{},{}", pair.start.name, pair.end.name), SpanKind::ProbePair});
  if (spans.system_calls) {
    shape.system_calls = PROF_TRY(route_system_calls(*spans.system_calls, shape.names.size()));
    for (const std::string& name : shape.system_calls->names) shape.names.push_back({name, SpanKind::SystemCall});
  }
  if (shape.names.empty()) return fail("there is nothing to time");
  TimerMaps maps = PROF_TRY(TimerMaps::make(std::move(shape)));
  return std::unique_ptr<CallTimer>(new CallTimer(std::move(spans), std::move(options), std::move(maps)));
}

Hooks::Action CallTimer::action(std::function<void(TimerCode&)> write) const {
  return [this, write = std::move(write)](bpf::Assembler& assembler, bpf::Label /*done*/) {
    TimerCode code(assembler, maps_, options_.output);
    write(code);
  };
}

u64 CallTimer::cost_of(ProbeStyle style) const {
  const auto cost = options_.costs.find(style);
  return cost == options_.costs.end() ? 0 : cost->second.whole_ns;
}

// This is for every task, since one that has left the target must be forgotten too.
Status CallTimer::watch_thread_ends() {
  bpf::Assembler assembler;
  TimerCode(assembler, maps_, options_.output).end_thread();
  assembler.exit_with(0);
  const Fd program = PROF_TRY(assembler.load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, "prof_thread_end"));
  const int link = ::bpf_raw_tracepoint_open("sched_process_exit", program.get());
  if (link < 0) return fail_errno(-link, "cannot attach to the tracepoint sched_process_exit");
  thread_ends_ = Fd(link);
  return {};
}

Status CallTimer::attach_body(Hooks& hooks, u32 span, const FunctionBody& body) const {
  const TimerCode::Frame frame{span, body.is_go, uses_return_probe(body, options_.output), body.entry_repeats};
  const u64 half_ns = cost_of(style_of_body(body, options_.output)) / 2;
  const auto is_entry = [&](const Site& site) {
    return site.file == body.entry.file && site.offset == body.entry.offset;
  };
  // A function that only returns has both its ends in one place.
  const bool only_returns = !frame.has_return_probe && std::ranges::any_of(body.returns, is_entry);
  PROF_TRY(hooks.add({&body.entry, 1}, Hooks::Moment::AtSite, half_ns, action([=](TimerCode& code) {
                       code.enter_function(frame);
                       if (only_returns) code.leave_function(frame, true);
                     })));
  const auto leave = [&](bool is_shared) {
    return action([=](TimerCode& code) { code.leave_function(frame, is_shared); });
  };
  if (frame.has_return_probe) return hooks.add({&body.entry, 1}, Hooks::Moment::AtReturn, half_ns, leave(false));
  if (only_returns) return {};
  for (const bool is_shared : {false, true}) {
    std::vector<Site> sites = body.returns;
    std::erase_if(sites, [&](const Site& site) { return site.is_shared != is_shared; });
    if (!sites.empty()) PROF_TRY(hooks.add(sites, Hooks::Moment::AtSite, half_ns, leave(is_shared)));
  }
  return {};
}

Status CallTimer::attach(Hooks& hooks) {
  PROF_TRY(watch_thread_ends());
  u32 span = 0;
  for (const FunctionSites& function : spans_.functions) {
    for (const FunctionBody& body : function.bodies) PROF_TRY(attach_body(hooks, span, body));
    ++span;
  }
  for (const ProbePair& pair : spans_.probe_pairs) {
    const u64 half_ns = cost_of(ProbeStyle::ProbePair) / 2;
    const auto start = [span](TimerCode& code) { code.start_pair(span); };
    const auto end = [span](TimerCode& code) { code.end_pair(span); };
    PROF_TRY(hooks.add(pair.start.sites, Hooks::Moment::AtSite, half_ns, action(start)));
    PROF_TRY(hooks.add(pair.end.sites, Hooks::Moment::AtSite, half_ns, action(end)));
    ++span;
  }
  if (!spans_.system_calls) return {};
  PROF_TRY(hooks.add_raw_tracepoint("sys_exit", 0, action(&TimerCode::leave_system_call)));
  return hooks.add_raw_tracepoint("sys_enter", cost_of(ProbeStyle::SystemCall), action(&TimerCode::enter_system_call));
}

Result<std::vector<u64>> CallTimer::read_costs() const {
  std::vector<u64> costs;
  for (const TimerTotals& totals : PROF_TRY(maps_.read_totals())) costs.push_back(totals.cost_ns);
  return costs;
}

Status CallTimer::sweep() {
  u64 ended = 0;
  for (const TimerTotals& totals : PROF_TRY(maps_.read_totals())) ended += totals.threads_ended;
  return std::exchange(threads_swept_, ended) == ended ? Status() : maps_.sweep();
}

}  // namespace prof
