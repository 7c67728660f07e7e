#include "events/opener.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/file.h"
#include "base/notice.h"
#include "base/units.h"
#include "events/core_types.h"
#include "events/fallback.h"
#include "events/ibs_rules.h"
#include "events/refusal.h"
#include "events/resources.h"

namespace prof {
namespace {

constexpr int kAttachAttempts = 5;

void set_wakeup(Attr& attr, const RingPlan& ring) {
  const double bytes = ring.wake_share * static_cast<double>(ring.data_pages * page_size());
  attr.watermark = 1;
  // To the kernel, 0 would mean half of the ring.
  attr.wakeup_watermark = static_cast<u32>(std::clamp(bytes, 1.0, double{INT32_MAX}));
  // A trace can fill the rest in the time that the reader takes to wake, so it is woken early.
  if (!ring.aux_overwrite) attr.aux_watermark = static_cast<u32>(ring.aux_pages * page_size() / 4);
}

Result<Fd> open_cgroup_of(const EventSpec& spec) {
  if (!spec.cgroup) return Fd();
  return open_file(spec.cgroup->directory, O_RDONLY | O_DIRECTORY);
}

Result<Fd> open_in_scope(Kernel& kernel, Attr attr, const Scope& scope, const Fd& cgroup, int leader) {
  const std::optional<TargetThread> thread = thread_of(scope);
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup ? PERF_FLAG_PID_CGROUP : 0);
  return kernel.open(attr, thread ? thread->tid : cgroup.get(), cpu_of(scope).value_or(-1), leader, flags);
}

Status apply_filter(Kernel& kernel, const EventSpec& spec, const Counter& counter) {
  if (spec.gate) PROF_TRY(kernel.control(counter.fd.get(), PERF_EVENT_IOC_SET_BPF, spec.gate->get()));
  if (spec.filter.empty()) return {};
  const Status set =
      kernel.control(counter.fd.get(), PERF_EVENT_IOC_SET_FILTER, reinterpret_cast<unsigned long>(spec.filter.c_str()));
  if (!set) return explain_bad_filter(spec, set.error().errno_value);
  return {};
}

Status learn_id(Kernel& kernel, Counter& counter) {
  return kernel.control(counter.fd.get(), PERF_EVENT_IOC_ID, reinterpret_cast<unsigned long>(&counter.id));
}

Result<Counter> open_again(Kernel& kernel, const EventSpec& spec, const Counter& old, int leader) {
  const Fd cgroup = PROF_TRY(open_cgroup_of(spec));
  Counter fresh{old.scope, PROF_TRY(open_in_scope(kernel, spec.attr, old.scope, cgroup, leader))};
  PROF_TRY(apply_filter(kernel, spec, fresh));
  if (!spec.ring) return fresh;
  PROF_TRY(learn_id(kernel, fresh));
  PROF_TRY(kernel.control(fresh.fd.get(), PERF_EVENT_IOC_SET_OUTPUT, old.fd.get()));
  return fresh;
}

// One pass over a plan. Destroying it closes whatever it has opened and not given away.
class Pass {
 public:
  Pass(const EventPlan& plan, Kernel& kernel, Fallbacks& fallbacks, const Roots& roots)
      : plan_(plan), kernel_(kernel), fallbacks_(fallbacks), roots_(roots) {}

  Status open_all() {
    std::vector<Fd> spare;
    while (spare.size() < kSpareDescriptors) spare.push_back(PROF_TRY(open_file("/", O_PATH)));
    events_.reserve(plan_.events.size());
    for (const PlannedEvent& planned : plan_.events) PROF_TRY(open_event(planned));
    for (size_t first = 0, end = 0; first < events_.size(); first = end) {
      for (end = first + 1; end < events_.size() && events_[end].spec.in_group;) ++end;
      PROF_TRY(check_group_fits(std::span(events_).subspan(first, end - first)));
    }
    return {};
  }

  // Whether it failed for want of memory for a ring.
  bool out_of_ring_memory() const { return out_of_ring_memory_; }
  // Whether it failed because a member would not join its leader.
  bool group_refused() const { return group_refused_; }
  // The highest precision that a P modifier has been given.
  unsigned chosen_precision() const {
    unsigned highest = 0;
    for (const OpenEvent& event : events_) {
      if (event.spec.highest_precision && !is_ibs(event.spec))
        highest = std::max<unsigned>(highest, event.spec.attr.precise_ip);
    }
    return highest;
  }
  std::span<const OpenEvent> events() const { return events_; }

  // Whether an event has opened with a feature that a later one had to give up. Readers need them to agree.
  bool is_inconsistent() const {
    return std::any_of(events_.begin(), events_.end(), [&](const OpenEvent& event) {
      return !event.counters.empty() && fallbacks_.is_outdated(event.spec.attr);
    });
  }

  Result<EventSet> take(std::vector<Notice> notices) {
    if (tasks_gone_ && !tasks_found_) return fail("the target exited before its events could be opened");
    for (OpenEvent& event : events_) {
      if (event.counters.empty()) fallbacks_.prepare(event.spec);
    }
    notices.insert(notices.end(), fallbacks_.notices().begin(), fallbacks_.notices().end());
    for (Notice& notice : explain_narrowing(events_, roots_)) notices.push_back(std::move(notice));
    return EventSet(kernel_, std::move(events_), std::move(rings_), std::move(notices));
  }

 private:
  // The events from the latest leader on.
  struct Group {
    const Attr* planned_leader = nullptr;
    size_t opened = 0;
    std::vector<int> leaders;  // a descriptor for each scope; -1 where the thread had gone
  };

  Status open_event(const PlannedEvent& planned) {
    OpenEvent& event = events_.emplace_back(OpenEvent{planned.spec});
    EventSpec& spec = event.spec;
    if (!spec.in_group || group_.planned_leader == nullptr) group_ = {&planned.spec.attr};
    const bool leads = group_.opened == 0;
    if (leads) {
      // A member takes over from a leader that is not supported.
      spec.in_group = false;
      spec.attr.disabled = group_.planned_leader->disabled;
      spec.attr.enable_on_exec = group_.planned_leader->enable_on_exec;
      group_.leaders.assign(planned.scopes.size(), -1);
    }
    event.group_position = group_.opened;
    fallbacks_.prepare(spec);
    if (spec.ring) set_wakeup(spec.attr, plan_.rings[*spec.ring]);

    const Fd cgroup = PROF_TRY(open_cgroup_of(spec));
    event.counters.reserve(planned.scopes.size());
    for (size_t index = 0; index < planned.scopes.size() && event.supported; ++index) {
      const int leader = leads ? -1 : group_.leaders[index];
      if (!leads && leader < 0) continue;
      Fd fd = PROF_TRY(open_counter(event, planned.scopes[index], cgroup, leader));
      if (!fd) continue;
      if (leads) group_.leaders[index] = fd.get();
      tasks_found_ |= thread_of(planned.scopes[index]).has_value();
      PROF_TRY(set_up(spec, event.counters.emplace_back(Counter{planned.scopes[index], std::move(fd)})));
    }
    if (!event.counters.empty()) ++group_.opened;
    return {};
  }

  // No descriptor for a thread that has gone, or for an event that is now marked as unsupported.
  Result<Fd> open_counter(OpenEvent& event, const Scope& scope, const Fd& cgroup, int leader) {
    const std::optional<TargetThread> thread = thread_of(scope);
    const auto open_under = [&](const Attr& attr, int group) {
      return open_in_scope(kernel_, attr, scope, cgroup, group);
    };
    // Some refusals look like those of an unsupported event, which must not be reported in their place.
    const auto attempt = [&](const Attr& attr) -> Result<Fd> {
      Result<Fd> fd = open_under(attr, leader);
      if (fd) return fd;
      const int error = fd.error().errno_value;
      if (error == ENOENT || error == ENODEV) PROF_TRY(check_scope_remains(event.spec, scope));
      if (error == ENOENT && cgroup && open_in_scope(kernel_, attr, scope, Fd(), -1)) {
        // Until a controller is first enabled, the kernel gives cgroup2's groups none of their implicit ones.
        return fail(describe_failure(event.spec, scope) + ": the cgroup lacks the perf_event controller",
                    "enable any controller at the root of cgroup2, as in 'echo +pids >cgroup.subtree_control' there");
      }
      // The highest precision may be on one counter only, so that a lower one fits.
      const bool may_give_way = event.spec.highest_precision && attr.precise_ip != 0 && event.counters.empty();
      if (error == EINVAL && leader >= 0 && !may_give_way && !attr.pinned && !attr.exclusive && open_under(attr, -1)) {
        return refuse_member(event.spec, scope);
      }
      return fd;
    };

    const std::string name = event.spec.name;
    Result<Fd> fd = event.counters.empty() ? fallbacks_.negotiate(event, scope, attempt) : attempt(event.spec.attr);
    if (fd || fd.error().errno_value == 0) return fd;
    if (fd.error().errno_value != ESRCH || !thread) {
      // The user knows it by the name that it had before any fallback.
      event.spec.name = name;
      return explain_refusal(event, scope, fd.error().errno_value, roots_);
    }
    tasks_gone_ = true;
    return Fd();
  }

  // Arm's drivers leave a disabled leader out of a group's size, unless it starts at exec. A group that is one too
  // large then opens and never runs, so a copy that does start at exec is opened to ask.
  Status check_group_fits(std::span<const OpenEvent> group) {
    const OpenEvent& leader = group.front();
    if (group.size() < 2 || leader.counters.empty() || leader.spec.attr.enable_on_exec ||
        leader.spec.attr.type == PERF_TYPE_SOFTWARE || leader.spec.attr.type == PERF_TYPE_TRACEPOINT) {
      return {};
    }
    const Scope& scope = leader.counters.front().scope;
    const Fd cgroup = PROF_TRY(open_cgroup_of(leader.spec));
    std::vector<Fd> copies;
    for (const OpenEvent& event : group) {
      if (event.counters.empty()) continue;
      Attr attr = event.spec.attr;
      attr.enable_on_exec = copies.empty();
      Result<Fd> fd = open_in_scope(kernel_, attr, scope, cgroup, copies.empty() ? -1 : copies.front().get());
      if (!fd && fd.error().errno_value == EINVAL && !copies.empty()) return refuse_member(event.spec, scope);
      if (!fd) break;
      copies.push_back(std::move(*fd));
    }
    return {};
  }

  Failure refuse_member(const EventSpec& spec, const Scope& scope) {
    group_refused_ = true;
    return fail(describe_failure(spec, scope) + ": it does not fit in its group",
                "a group must fit in one PMU's counters all at once; split it");
  }

  Status check_scope_remains(const EventSpec& spec, const Scope& scope) const {
    if (spec.cgroup && !still_exists(*spec.cgroup))
      return fail(describe_failure(spec, scope) + ": the cgroup has been removed");
    const auto* of_cpu = std::get_if<OfCpu>(&scope);
    if (of_cpu != nullptr &&
        read_integer(fmt::format("{}/devices/system/cpu/cpu{}/online", roots_.sys, of_cpu->cpu)) == 0) {
      return fail(describe_failure(spec, scope) + ": the CPU has gone offline", "try again");
    }
    return {};
  }

  Status set_up(const EventSpec& spec, Counter& counter) {
    PROF_TRY(apply_filter(kernel_, spec, counter));
    if (!spec.ring) return {};
    Status status = learn_id(kernel_, counter);
    if (status) status = join_ring(*spec.ring, counter);
    if (status) return {};
    return fail_errno(status.error().errno_value, describe_failure(spec, counter.scope) + ": it gets no ring buffer");
  }

  Status join_ring(size_t family, const Counter& counter) {
    const auto [entry, is_new] = ring_indexes_.try_emplace(ring_key(family, counter.scope), rings_.size());
    if (is_new) {
      Status mapped = map_ring(family, counter);
      out_of_ring_memory_ = !mapped && (mapped.error().errno_value == EPERM || mapped.error().errno_value == ENOMEM);
      return mapped;
    }
    std::vector<int>& writers = rings_[entry->second].descriptors;
    PROF_TRY(kernel_.control(counter.fd.get(), PERF_EVENT_IOC_SET_OUTPUT, writers.front()));
    writers.push_back(counter.fd.get());
    return {};
  }

  Status map_ring(size_t family, const Counter& counter) {
    const RingPlan& plan = plan_.rings[family];
    const int fd = counter.fd.get();
    const size_t size = (1 + plan.data_pages) * page_size();
    MemoryMap mapping = PROF_TRY(kernel_.map(fd, size, true, 0));
    auto& control = *reinterpret_cast<perf_event_mmap_page*>(mapping.bytes().data());
    MemoryMap aux;
    if (plan.aux_pages != 0) {
      control.aux_offset = size;
      control.aux_size = plan.aux_pages * page_size();
      aux = PROF_TRY(kernel_.map(fd, control.aux_size, !plan.aux_overwrite, size));
    }
    const Ring ring(control, mapping.bytes().subspan(page_size()));
    rings_.push_back({family, counter.scope, std::move(mapping), std::move(aux), ring, {fd}});
    return {};
  }

  const EventPlan& plan_;
  Kernel& kernel_;
  Fallbacks& fallbacks_;
  const Roots& roots_;
  std::vector<OpenEvent> events_;
  std::vector<OpenRing> rings_;
  std::map<RingKey, size_t> ring_indexes_;
  Group group_;
  bool tasks_found_ = false;
  bool tasks_gone_ = false;
  bool out_of_ring_memory_ = false;
  bool group_refused_ = false;
};

std::vector<TargetThread> unplanned_threads(const EventPlan& plan, const Roots& roots) {
  std::vector<TargetThread> threads = threads_of(plan.processes, roots);
  std::erase_if(threads, [&](const TargetThread& thread) {
    return std::binary_search(plan.threads.begin(), plan.threads.end(), thread);
  });
  return threads;
}

}  // namespace

// A thread born during a pass has inherited all, some or none of the events, and nothing tells which. Opening them
// on it could count it twice. Closing everything takes its copies away, so the next pass can treat it like the rest.
Result<EventSet> open_events(const EventPlan& plan, Kernel& kernel, const Roots& roots) {
  PROF_TRY(check_ring_memory(plan));
  EventPlan current = plan;
  Fallbacks fallbacks(roots);
  int shrunk_by = 0;  // an errno
  for (int attach_attempt = 1;;) {
    add_threads(current, unplanned_threads(current, roots));
    raise_limits(current, roots);
    auto pass = std::make_unique<Pass>(current, kernel, fallbacks, roots);
    const bool may_attach_again = !plan.threads.empty() && attach_attempt < kAttachAttempts;

    if (const Status opened = pass->open_all(); !opened) {
      const int error = opened.error().errno_value;
      if (pass->out_of_ring_memory()) {
        // The events are opened anew, as the wakeup watermark in their attrs must follow the size.
        if (!halve_largest_ring(current.rings)) return explain_memory_shortage(current, error);
        shrunk_by = error;
      } else if (pass->group_refused() && may_attach_again) {
        // When a task forks between a leader and its member, the kernel may swap its context with the child's.
        ++attach_attempt;
      } else if (pass->group_refused() && pass->chosen_precision() != 0) {
        // An earlier member may have taken the one counter that the refused one can use.
        fallbacks.limit_precision(pass->chosen_precision() - 1);
      } else {
        pass.reset();
        return error == EMFILE ? explain_descriptor_shortage(current, roots) : fail(opened.error());
      }
      continue;
    }
    if (pass->is_inconsistent() || join_substituted_core_types(pass->events(), current)) continue;

    const size_t born = unplanned_threads(current, roots).size();
    if (born != 0 && may_attach_again) {
      ++attach_attempt;
      continue;
    }
    std::vector<Notice> notices = plan.notices;
    if (born != 0) {
      notices.push_back(make_notice(NoticeKind::ThreadsBornWhileAttaching, {born}));
    }
    if (std::optional<Notice> shrunk = explain_shrinking(plan, current, shrunk_by)) notices.push_back(*shrunk);
    return pass->take(std::move(notices));
  }
}

Status EventSet::reopen(int cpu, const std::function<bool(const EventSpec&)>& chosen) {
  std::vector<Replacement> group;
  // From the last group to the first, so that the side band is back before there are samples.
  for (size_t end = events_.size(), first = end; end > 0; end = first) {
    for (--first; events_[first].spec.in_group;) --first;
    if (!chosen(events_[first].spec)) continue;
    group.clear();
    for (size_t index = first; index < end; ++index) {
      for (Counter& old : events_[index].counters) {
        if (old.scope != Scope(OfCpu{cpu})) continue;
        const int leader = group.empty() ? -1 : group.front().fresh.fd.get();
        group.push_back({index, &old, PROF_TRY(open_again(*kernel_, events_[index].spec, old, leader))});
      }
    }
    if (!group.empty()) PROF_TRY(replace(group));
  }
  return {};
}

Status reopen_cpu(EventSet& set, int cpu) {
  return set.reopen(cpu, [](const EventSpec& spec) { return !spec.cgroup || still_exists(*spec.cgroup); });
}

Status reopen_cgroup(EventSet& set, const std::string& directory, u64 id) {
  const auto in_it = [&](const EventSpec& spec) { return spec.cgroup && spec.cgroup->directory == directory; };
  std::set<int> cpus;
  for (const OpenEvent& event : set.events_) {
    if (!in_it(event.spec)) continue;
    for (const Counter& counter : event.counters) cpus.insert(std::get<OfCpu>(counter.scope).cpu);
  }
  for (const int cpu : cpus) {
    // An offline CPU gets its counters from reopen_cpu.
    if (Status reopened = set.reopen(cpu, in_it); !reopened && reopened.error().errno_value != ENODEV) return reopened;
  }
  for (OpenEvent& event : set.events_) {
    if (in_it(event.spec)) event.spec.cgroup->id = id;
  }
  return {};
}

}  // namespace prof
