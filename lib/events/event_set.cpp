#include "events/event_set.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

namespace prof {
namespace {

// The kernel's limit on what a group's read() gives.
constexpr size_t kLargestGroupRead = size_t{16} << 10;
constexpr size_t kLargestSingleRead = 5 * sizeof(u64);
// A group cannot be read (ECHILD) in the moment that a task is inheriting it or taking its copy apart.
constexpr int kGroupReadAttempts = 100;

// Records with an earlier id than these have long left the rings.
constexpr size_t kIdsKeptPerCounter = 64;

void forget_oldest_id(FormerCounters& former, u64 id) {
  const auto same = [id](const auto& entry) { return entry.second.id == id; };
  if (static_cast<size_t>(std::count_if(former.begin(), former.end(), same)) > kIdsKeptPerCounter)
    former.erase(std::find_if(former.begin(), former.end(), same));
}

// Renames the calling thread to the name that it has, while it runs on `cpu`.
Status emit_comm_record(int cpu) {
  std::vector<cpu_set_t> original(kCpuLimit / CPU_SETSIZE);
  std::vector<cpu_set_t> only(original.size());
  const size_t size = original.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, only.data());
  if (::sched_getaffinity(0, size, original.data()) != 0 || ::sched_setaffinity(0, size, only.data()) != 0) {
    const int error = errno;
    return fail_errno(error, fmt::format("cannot run on CPU {}", cpu));
  }
  std::array<char, 16> name{};
  const bool renamed = ::prctl(PR_GET_NAME, name.data()) == 0 && ::prctl(PR_SET_NAME, name.data()) == 0;
  const int error = errno;
  ::sched_setaffinity(0, size, original.data());
  if (!renamed) return fail_errno(error, "cannot set the thread's name");
  return {};
}

}  // namespace

EventSet::EventSet(Kernel& kernel, std::vector<OpenEvent> events, std::vector<OpenRing> rings,
                   std::vector<Notice> notices)
    : kernel_(&kernel), events_(std::move(events)), rings_(std::move(rings)), notices_(std::move(notices)) {
  for (const OpenEvent& event : events_) switches_->resting.push_back(event.spec.twin_of.has_value());
}

Status EventSet::switch_events(unsigned long request, bool (*chosen)(const EventSpec&)) {
  Status first_failure;
  for (size_t index = 0; index < events_.size(); ++index) {
    const OpenEvent& event = events_[index];
    if (event.spec.in_group || !chosen(event.spec)) continue;
    if (request == PERF_EVENT_IOC_ENABLE && switches_->resting[index]) continue;
    for (const Counter& counter : event.counters) {
      // Enabled again, a dropped counter would look starved, and its count would be scaled up.
      if (counter.retired) continue;
      const Status status = kernel_->control(counter.fd.get(), request, 0);
      if (status || !first_failure) continue;
      first_failure =
          fail_errno(status.error().errno_value,
                     fmt::format("cannot {} {}", request == PERF_EVENT_IOC_ENABLE ? "start" : "stop", event.spec.name));
    }
  }
  return first_failure;
}

Status EventSet::start_tracking() {
  switches_->tracking = true;
  return switch_events(PERF_EVENT_IOC_ENABLE,
                       [](const EventSpec& spec) { return spec.tracking && !spec.attr.enable_on_exec; });
}

Status EventSet::start() {
  const std::lock_guard lock(switches_->mutex);
  switches_->enabled = true;
  return switch_events(PERF_EVENT_IOC_ENABLE,
                       [](const EventSpec& spec) { return !spec.tracking && !spec.attr.enable_on_exec; });
}

Status EventSet::enable() {
  const std::lock_guard lock(switches_->mutex);
  switches_->enabled = true;
  return switch_events(PERF_EVENT_IOC_ENABLE, [](const EventSpec& spec) { return !spec.tracking; });
}

Status EventSet::disable() {
  const std::lock_guard lock(switches_->mutex);
  switches_->enabled = false;
  switches_->paused |= switches_->tracking;
  return switch_events(PERF_EVENT_IOC_DISABLE, [](const EventSpec& spec) { return !spec.tracking; });
}

void EventSet::use_twins(bool twins, std::optional<size_t> only) {
  const std::lock_guard lock(switches_->mutex);
  for (size_t index = 0; index < events_.size(); ++index) {
    if (!events_[index].spec.twin_of || (only && events_[index].spec.twin_of != only)) continue;
    const size_t from = twins ? *events_[index].spec.twin_of : index;
    const size_t to = twins ? index : *events_[index].spec.twin_of;
    switches_->resting[from] = true;
    switches_->resting[to] = false;
    if (!switches_->enabled) continue;
    // Counter by counter, so that no thread or CPU goes unsampled for long.
    const std::vector<Counter>& stopping = events_[from].counters;
    const std::vector<Counter>& starting = events_[to].counters;
    for (size_t at = 0; at < std::max(stopping.size(), starting.size()); ++at) {
      if (at < stopping.size()) static_cast<void>(kernel_->control(stopping[at].fd.get(), PERF_EVENT_IOC_DISABLE, 0));
      if (at < starting.size() && !starting[at].retired)
        static_cast<void>(kernel_->control(starting[at].fd.get(), PERF_EVENT_IOC_ENABLE, 0));
    }
  }
}

void EventSet::switch_ring(const OpenRing& ring, unsigned long request) {
  const std::lock_guard lock(switches_->mutex);
  if (!switches_->enabled) return;
  switches_->paused = true;
  for (const int fd : ring.descriptors) static_cast<void>(kernel_->control(fd, request, 0));
}

void EventSet::attach_program(const std::shared_ptr<const Fd>& program, bool (*chosen)(const EventSpec&)) {
  const std::lock_guard lock(switches_->mutex);
  for (size_t index = 0; index < events_.size(); ++index) {
    const OpenEvent& event = events_[index];
    if (event.spec.gate || !chosen(event.spec) || !switches_->programs.emplace(index, program).second) continue;
    for (const Counter& counter : event.counters)
      static_cast<void>(kernel_->control(counter.fd.get(), PERF_EVENT_IOC_SET_BPF, program->get()));
  }
}

void EventSet::stop() {
  // Tracking goes last, so that no sample lacks its mappings. Disabling fails only for an event whose PMU has gone.
  switches_->tracking = false;
  static_cast<void>(disable());
  static_cast<void>(switch_events(PERF_EVENT_IOC_DISABLE, [](const EventSpec& spec) { return spec.tracking; }));
}

bool EventSet::was_paused() const {
  const std::lock_guard lock(switches_->mutex);
  return switches_->paused;
}

void EventSet::retire(const OpenEvent& event, Counter& counter) {
  if (counter.retired) return;
  if (!event.spec.in_group) static_cast<void>(kernel_->control(counter.fd.get(), PERF_EVENT_IOC_DISABLE, 0));
  counter.carried = read(event, counter).value_or(counter.carried);
  counter.retired = true;
}

void EventSet::retire_cpu(int cpu) {
  const std::lock_guard lock(switches_->mutex);
  for (OpenEvent& event : events_) {
    // The kernel moves an uncore event to another CPU of the package.
    if (event.spec.cpu_wide_only) continue;
    for (Counter& counter : event.counters) {
      if (!thread_of(counter.scope) && cpu_of(counter.scope) == cpu) retire(event, counter);
    }
  }
}

Status EventSet::replace(std::span<const Replacement> group) {
  const std::lock_guard lock(switches_->mutex);
  FormerCounters former = switches_->former ? *switches_->former : FormerCounters();
  for (const auto& [event, old, fresh] : group) retire(events_[event], *old);
  for (const auto& [event, old, fresh] : group) {
    // Under the old number, which other threads may be polling. A ring's mapping keeps its first counter alive.
    if (::dup3(fresh.fd.get(), old->fd.get(), O_CLOEXEC) < 0) return fail_errno(errno, "cannot replace a counter");
    old->retired = false;
    if (const auto program = switches_->programs.find(event); program != switches_->programs.end())
      static_cast<void>(kernel_->control(old->fd.get(), PERF_EVENT_IOC_SET_BPF, program->second->get()));
    if (!events_[event].spec.ring) continue;
    former[fresh.id] = {old->id, old->carried};
    forget_oldest_id(former, old->id);
  }
  if (!former.empty()) switches_->former = std::make_shared<const FormerCounters>(std::move(former));

  const Replacement& leader = group.front();
  const bool wanted = events_[leader.event].spec.tracking ? switches_->tracking
                                                          : switches_->enabled && !switches_->resting[leader.event];
  return wanted ? kernel_->control(leader.old->fd.get(), PERF_EVENT_IOC_ENABLE, 0) : Status();
}

std::shared_ptr<const FormerCounters> EventSet::former_counters() const {
  const std::lock_guard lock(switches_->mutex);
  return switches_->former;
}

Result<CounterValue> EventSet::read(const OpenEvent& event, const Counter& counter) const {
  if (counter.retired) return counter.carried;
  const u64 format = event.spec.attr.read_format;
  const bool whole_group = (format & PERF_FORMAT_GROUP) != 0;
  Buffer bytes(whole_group ? kLargestGroupRead : kLargestSingleRead);
  Result<size_t> size = kernel_->read(counter.fd.get(), bytes);
  for (int attempt = 1; !size && size.error().errno_value == ECHILD && attempt < kGroupReadAttempts; ++attempt) {
    ::sched_yield();
    size = kernel_->read(counter.fd.get(), bytes);
  }
  if (!size) return fail_errno(size.error().errno_value, fmt::format("cannot read {}", event.spec.name));
  if (*size == 0) return counter.carried;

  std::vector<CounterValue> values;
  if (!parse_counts(format, Bytes(bytes).first(*size), values) || values.empty()) {
    return fail(fmt::format("cannot read {}: the kernel gave only {} bytes", event.spec.name, *size));
  }
  // The kernel dissolves a group when its task exits, and each member then reads as a group of one.
  CounterValue value = values[event.group_position < values.size() ? event.group_position : 0];
  value.value += counter.carried.value;
  value.enabled_ns += counter.carried.enabled_ns;
  value.running_ns += counter.carried.running_ns;
  value.lost += counter.carried.lost;
  return value;
}

bool EventSet::is_evicted(const OpenEvent& event, const Counter& counter) const {
  if (!event.spec.attr.pinned || counter.retired) return false;
  Buffer bytes(kLargestGroupRead);
  return kernel_->read(counter.fd.get(), bytes) == size_t{0};
}

Status EventSet::provoke_lost_record(OpenRing& ring) {
  const std::optional<int> cpu = cpu_of(ring.scope);
  if (!cpu) return fail("only its own thread can write to a thread's ring");
  const auto writer = std::find_if(events_.begin(), events_.end(), [&](const OpenEvent& event) {
    return event.spec.ring == ring.family && !event.counters.empty();
  });
  const Attr& model = writer->spec.attr;

  Attr attr{.type = PERF_TYPE_SOFTWARE, .size = kStoredAttrSize, .config = PERF_COUNT_SW_DUMMY};
  attr.comm = attr.exclude_kernel = attr.exclude_hv = 1;
  attr.sample_type = model.sample_type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                          PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
  attr.sample_id_all = model.sample_id_all;
  attr.use_clockid = model.use_clockid;
  attr.clockid = model.clockid;
  const Fd helper = PROF_TRY(kernel_->open(attr, 0, *cpu, -1, PERF_FLAG_FD_CLOEXEC));
  PROF_TRY(kernel_->control(helper.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.descriptors.front()));
  return emit_comm_record(*cpu);
}

}  // namespace prof
