#include "session/wall_plan.h"

#include "base/notice.h"
#include "host/processes.h"

namespace prof {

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

void explain_stackless_waits(Metadata& metadata) {
  std::vector<Notice>& notices = metadata.notices;
  std::erase_if(notices, [](const Notice& notice) { return notice.kind == NoticeKind::OnlyInKernel; });
  const auto hidden = std::ranges::find(notices, NoticeKind::KernelHidden, &Notice::kind);
  if (hidden != notices.end()) *hidden = make_notice(NoticeKind::StacklessWaits, hidden->figures);
}

}  // namespace prof
