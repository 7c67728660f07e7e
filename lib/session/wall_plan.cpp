#include "session/wall_plan.h"

#include <bit>

#include "base/notice.h"
#include "host/processes.h"
#include "perfdata/wait_records.h"

namespace prof {
namespace {

// The bits of sample_regs_user for a system call's first two arguments, in a 64-bit program and in a 32-bit one.
#if defined(__x86_64__)
constexpr int kArgumentBits[2][2] = {{5, 4}, {1, 2}};
#elif defined(__aarch64__)
constexpr int kArgumentBits[2][2] = {{0, 1}, {0, 1}};
#else
constexpr int kArgumentBits[2][2] = {};
#endif
constexpr bool kKnowsArguments = kArgumentBits[0][0] != kArgumentBits[0][1];

bool is_of_switches(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

}  // namespace

Status check_wall_request(const RecordOptions& options) {
  using Levels = SamplingOptions::Levels;
  const Measurement& asked = options.measurement;
  const SamplingOptions& sampling = options.sampling;
  const struct {
    bool given;
    std::string_view flag;
    std::string_view reason;
    const char* remedy;
  } conflicts[] = {
      {!asked.events.empty(), "-e", "it chooses its own events",
       "record other events, or an Intel PT trace, in a run of their own"},
      {sampling.snapshot || sampling.aux_bytes, sampling.snapshot ? "--snapshot" : "-m ,SIZE",
       "it takes no Intel PT trace", "trace in a run of its own"},
      {asked.target.cpus.has_value(), "-C", "a thread that ran on another CPU would seem to be waiting",
       "record every CPU, and choose with 'prof report -C'"},
      {asked.target.per_thread, "--per-thread", "it needs a ring for each CPU", "-t TIDS keeps to those threads"},
      {!asked.run.control.empty(), "--control", "a pause would hide the ends of waits",
       "choose the time with -D and --duration, or with 'prof report --time'"},
      {sampling.sampled != Levels::Both, sampling.sampled == Levels::User ? "--all-user" : "--all-kernel",
       "it accounts for all of a thread's time", "leave that flag out"},
      {sampling.call_graph == CallGraph::None || sampling.in_chains == Levels::User,
       sampling.call_graph == CallGraph::None ? "--call-graph none" : "--user-callchains",
       "only the kernel's frames say why a thread waits", "the cheapest stacks are those of --kernel-callchains"},
  };
  for (const auto& conflict : conflicts) {
    if (conflict.given)
      return fail_usage(fmt::format("--wall cannot go with {}: {}", conflict.flag, conflict.reason), conflict.remedy);
  }
  return {};
}

Status add_switch_events(std::vector<EventSpec>& clocks, EventCatalog& catalog) {
  const std::vector<EventRequest> request{{"context-switches"}};
  EventSpec switches = PROF_TRY(parse_events(request, catalog)).front();
  switches.attr.sample_period = 1;
  switches.typed_position = clocks.front().typed_position + 1;
  for (EventSpec& clock : std::exchange(clocks, {})) {
    switches.cgroup = clock.cgroup;
    clocks.push_back(std::move(clock));
    clocks.push_back(switches);
  }
  return {};
}

Status add_wake_up_event(std::vector<EventSpec>& specs, EventCatalog& catalog, const Roots& roots) {
  if (in_nested_pid_namespace(roots)) return fail("a wake-up names its thread by the id that it has on the host");
  const std::vector<EventRequest> request{{"sched:sched_wakeup"}};
  EventSpec wake_ups = PROF_TRY(parse_events(request, catalog)).front();
  wake_ups.attr.sample_period = 1;
  wake_ups.whole_machine = wake_ups.levels_given = true;
  wake_ups.typed_position = specs.back().typed_position + 1;
  specs.push_back(std::move(wake_ups));
  return {};
}

Status add_waker_events(std::vector<EventSpec>& specs, EventCatalog& catalog, const SamplingOptions& options) {
  const std::vector<EventRequest> request{{std::string(kWakingEvent)}};
  EventSpec waking = PROF_TRY(parse_events(request, catalog)).front();
  waking.attr.sample_period = 1;
  waking.levels_given = true;
  waking.typed_position = specs.back().typed_position + 1;
  EventSpec& of_machine = specs.emplace_back(waking);
  of_machine.whole_machine = true;
  of_machine.attr.exclude_callchain_user = 1;
  if (options.in_chains == SamplingOptions::Levels::Kernel) return {};

  ++waking.typed_position;
  waking.filter = fmt::format("!(common_flags & {})", kInterruptFlags);
  for (size_t index = 0, count = specs.size(); index < count; ++index) {
    if (!is_clock(specs[index].attr)) continue;
    waking.cgroup = specs[index].cgroup;
    specs.push_back(waking);
  }
  return {};
}

void ask_for_futexes(Attr& attr) {
  if (!kKnowsArguments || !is_of_switches(attr)) return;
  attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER;
  for (const auto& [first, second] : kArgumentBits) attr.sample_regs_user |= u64{1} << first | u64{1} << second;
}

bool notes_futexes(const Attr& attr) {
  constexpr u64 kFields = PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER;
  return is_of_switches(attr) && (attr.sample_type & kFields) == kFields;
}

u64 futex_of_switch(const Attr& attr, const Sample& sample) {
  const Words& values = sample.user_registers.values;
  const bool is_narrow = sample.user_registers.abi == PERF_SAMPLE_REGS_ABI_32;
  const auto argument = [&](size_t which) -> u64 {
    const u64 lower_bits = (u64{1} << kArgumentBits[is_narrow][which]) - 1;
    const auto index = static_cast<size_t>(std::popcount(attr.sample_regs_user & lower_bits));
    return index >= values.size() ? 0 : is_narrow ? static_cast<u32>(values[index]) : values[index];
  };
  return futex_waited_for(argument(0), argument(1));
}

void explain_stackless_waits(Metadata& metadata) {
  std::vector<Notice>& notices = metadata.notices;
  std::erase_if(notices, [](const Notice& notice) { return notice.kind == NoticeKind::OnlyInKernel; });
  const auto hidden = std::ranges::find(notices, NoticeKind::KernelHidden, &Notice::kind);
  if (hidden != notices.end()) *hidden = make_notice(NoticeKind::StacklessWaits, hidden->figures);
}

}  // namespace prof
