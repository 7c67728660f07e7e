#include "target/task_event_cost.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <set>
#include <thread>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "host/cpu_time.h"
#include "host/processes.h"

namespace prof {
namespace {

constexpr u64 kLeastPercentToTell = 5;
constexpr u64 kLeastCostToTellNs = 20 * kNsPerMs;
// More than any machine has been seen to take. They only decide whether to measure.
constexpr u64 kDearestSwitchNs = 20'000;
constexpr u64 kDearestInheritanceNs = 20'000;
constexpr size_t kEventsInTrial = 6;

// The CPU time of one call, from the fastest of a few batches.
template <typename Step>
u64 time_step(clockid_t clock, int calls, Step step) {
  u64 least_ns = ~u64{0};
  for (int batch = 0; batch < 5; ++batch) {
    const u64 start_ns = clock_ns(clock);
    for (int call = 0; call < calls; ++call) step();
    least_ns = std::min(least_ns, clock_ns(clock) - start_ns);
  }
  return least_ns / calls;
}

// On a thread of its own, since it pins that beside a partner.
TaskCosts measure_task_costs(Attr attr, Kernel& kernel) {
  const auto added_by = [&](size_t count, const auto& time) {
    const u64 bare_ns = time();
    std::vector<Result<Fd>> events;
    for (attr.enable_on_exec = 0; events.size() < count;) {
      attr.disabled = !events.empty();  // a task's events for other CPUs and its twins do not run either
      events.push_back(kernel.open(attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
    }
    return std::max(time(), bare_ns) - bare_ns;
  };
  TaskCosts costs;
  const auto start_thread = [] { std::thread([] {}).join(); };
  costs.inheritance_ns =
      added_by(kEventsInTrial, [&] { return time_step(CLOCK_PROCESS_CPUTIME_ID, 40, start_thread); }) / kEventsInTrial;

  cpu_set_t here{};
  CPU_SET(std::max(::sched_getcpu(), 0), &here);
  ::sched_setaffinity(0, sizeof here, &here);
  const Fd there(::eventfd(0, EFD_CLOEXEC));
  const Fd back(::eventfd(0, EFD_CLOEXEC));
  if (!there || !back) return costs;
  std::thread partner([&] {
    for (eventfd_t go = 0; ::eventfd_read(there.get(), &go) == 0 && go == 1;) ::eventfd_write(back.get(), 1);
  });
  const auto switch_and_back = [&] {
    eventfd_t go = 1;
    ::eventfd_write(there.get(), go);
    ::eventfd_read(back.get(), &go);
  };
  costs.switch_ns = added_by(1, [&] { return time_step(CLOCK_PROCESS_CPUTIME_ID, 200, switch_and_back); });
  ::eventfd_write(there.get(), 2);
  partner.join();
  return costs;
}

}  // namespace

TaskEventCost::TaskEventCost(const EventSet& events, const Target& target, Kernel& kernel, const Roots& roots)
    : target_(target), kernel_(kernel), roots_(roots) {
  for (const OpenEvent& event : events.events()) {
    if (event.counters.empty() || !thread_of(event.counters.front().scope)) continue;
    const Attr& attr = event.spec.attr;
    if (!attr_ && (attr.freq || is_clock(attr)) && !attr.context_switch) attr_ = attr;
    if (attr.inherit) events_per_task_ += target.cpus.size();
  }
  if (attr_) at_start_ = usage();
}

// Of the target's own processes, and of a command that has exited with all that it waited for.
TaskUsage TaskEventCost::usage() const {
  const bool launched = target_.kind == Target::Kind::Launched;
  std::set<int> pids;
  for (const TargetThread& thread : target_.threads) pids.insert(thread.pid);
  TaskUsage sum{read_cpu_ns(roots_, std::vector(pids.begin(), pids.end()), launched)};
  if (rusage used{}; launched && ::getrusage(RUSAGE_CHILDREN, &used) == 0)
    sum.switches = used.ru_nvcsw + used.ru_nivcsw;
  for (const int pid : pids) {
    for (const int tid : list_threads(roots_, pid)) {
      const std::string line = read_line(fmt::format("{}/{}/task/{}/schedstat", roots_.proc, pid, tid)).value_or("");
      if (const auto fields = split_words(line); fields.size() == 3) sum.switches += parse_u64(fields[2]).value_or(0);
    }
  }
  return sum;
}

std::vector<Notice> explain_task_costs(const TaskUsage& usage, TaskCosts costs) {
  const u64 cost_ns =
      usage.switches * costs.switch_ns + usage.tasks_started * usage.events_per_task * costs.inheritance_ns;
  if (usage.cpu_ns == 0 || cost_ns < kLeastCostToTellNs || cost_ns * 100 < usage.cpu_ns * kLeastPercentToTell)
    return {};
  return {make_notice(NoticeKind::TaskEventsCostly,
                      {std::min<u64>(100 * cost_ns / usage.cpu_ns, 99), usage.switches, usage.tasks_started})};
}

std::vector<Notice> TaskEventCost::explain(u64 tasks_started) const {
  if (!attr_) return {};
  const TaskUsage now = usage();
  const TaskUsage used{now.cpu_ns - std::min(now.cpu_ns, at_start_.cpu_ns),
                       now.switches - std::min(now.switches, at_start_.switches), tasks_started, events_per_task_};
  if (explain_task_costs(used, {kDearestSwitchNs, kDearestInheritanceNs}).empty()) return {};
  TaskCosts costs;
  std::thread([&] { costs = measure_task_costs(*attr_, kernel_); }).join();
  return explain_task_costs(used, costs);
}

}  // namespace prof
