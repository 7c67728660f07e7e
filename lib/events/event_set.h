// Open events and their rings.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "events/kernel.h"
#include "events/plan.h"
#include "events/ring.h"
#include "records/sample.h"

namespace prof {

struct Counter {
  Scope scope;
  Fd fd;
  u64 id = 0;  // known only for an event that has a ring; reopening changes neither this nor the descriptor's number
  CounterValue carried{};  // what it had counted when it was last retired or reopened
  bool retired = false;    // its CPU has gone offline, and it has not been reopened
};

// The kernel gives a reopened counter a new id, and starts its count again.
struct FormerCounter {
  u64 id = 0;
  CounterValue carried;
};
using FormerCounters = std::map<u64, FormerCounter>;  // by the new id

struct OpenEvent {
  EventSpec spec;                 // the name and attr that opened, after any fallback
  std::vector<Counter> counters;  // a thread that had gone has none
  bool supported = true;
  bool kernel_hidden = false;  // narrowed to user space for want of permission
  size_t group_position = 0;   // among the members that opened; 0 for a leader
};

struct OpenRing {
  size_t family = 0;  // index into the plan's rings
  Scope scope;        // of the counter that it was mapped through
  MemoryMap mapping;
  MemoryMap aux;
  Ring ring;
  // Every counter that writes here. Polling any one of them watches the ring, until that one hangs up.
  std::vector<int> descriptors;
};

class EventSet {
 public:
  // Made by open_events.
  EventSet(Kernel& kernel, std::vector<OpenEvent> events, std::vector<OpenRing> rings, std::vector<Notice> notices);

  // In the plan's order.
  const std::vector<OpenEvent>& events() const { return events_; }
  std::vector<OpenRing>& rings() { return rings_; }
  // Each fallback that opening took.
  const std::vector<Notice>& notices() const { return notices_; }

  // Enables the tracking events that an exec will not.
  Status start_tracking();
  // Enables the other events that an exec will not.
  Status start();
  // Every event that is not a tracking one, in the tasks that have inherited it too.
  Status enable();
  Status disable();
  // Puts each twin in the place of its event, or the events back; with `only`, for that event alone. Unlike the rest,
  // any thread may call it.
  void use_twins(bool twins, std::optional<size_t> only = std::nullopt);
  // Stop and restart the counters that write to one ring. Neither overrides disable(), and any thread may call them.
  void pause(const OpenRing& ring) { switch_ring(ring, PERF_EVENT_IOC_DISABLE); }
  void resume(const OpenRing& ring) { switch_ring(ring, PERF_EVENT_IOC_ENABLE); }
  // Gives a BPF program to those of the chosen events that have none, for good. Copies that tasks have already
  // inherited do not get it. Any thread may call it.
  void attach_program(const std::shared_ptr<const Fd>& program, bool (*chosen)(const EventSpec&));
  // Disables everything. Afterwards the rings get nothing more.
  void stop();
  // Whether disable() or pause() has ever stopped the events while the tracking ones went on.
  bool was_paused() const;

  // For a CPU that has gone offline: its counters keep what they have counted, and are left alone until reopen_cpu.
  void retire_cpu(int cpu);
  // Null until a counter that has a ring is reopened. It covers every record written so far. Any thread may call it.
  std::shared_ptr<const FormerCounters> former_counters() const;

  // A pinned event that could not be scheduled reads as never having run.
  Result<CounterValue> read(const OpenEvent& event, const Counter& counter) const;
  // Whether the kernel has given up on a pinned event's counter, having found no room for it.
  bool is_evicted(const OpenEvent& event, const Counter& counter) const;

  // The kernel reports a ring's loss only ahead of the next record that fits, so the last loss of a run stays
  // unreported. For kernels without PERF_FORMAT_LOST: after stop() and a drain, this provokes one COMM record of
  // prof's own in the ring, with an id that is no event's, and so the LOST record before it.
  // Fails for the ring of one thread, and for a CPU that the caller may not run on.
  Status provoke_lost_record(OpenRing& ring);

 private:
  friend Status reopen_cpu(EventSet& set, int cpu);
  friend Status reopen_cgroup(EventSet& set, const std::string& directory, u64 id);
  struct Replacement {
    size_t event = 0;
    Counter* old = nullptr;
    Counter fresh;
  };
  // Opens anew the counters on `cpu` of each group whose leader is `chosen`.
  Status reopen(int cpu, const std::function<bool(const EventSpec&)>& chosen);
  // Of one group, with its leader first.
  Status replace(std::span<const Replacement> group);
  void retire(const OpenEvent& event, Counter& counter);
  void switch_ring(const OpenRing& ring, unsigned long request);
  Status switch_events(unsigned long request, bool (*chosen)(const EventSpec&));

  struct Switches {
    std::mutex mutex;
    bool enabled = false;
    bool tracking = false;
    bool paused = false;
    std::shared_ptr<const FormerCounters> former;
    std::vector<bool> resting;                             // by event: it or its twin is out of use
    std::map<size_t, std::shared_ptr<const Fd>> programs;  // by event, from attach_program
  };

  Kernel* kernel_;
  std::vector<OpenEvent> events_;
  std::vector<OpenRing> rings_;
  std::vector<Notice> notices_;
  std::unique_ptr<Switches> switches_ = std::make_unique<Switches>();
};

}  // namespace prof
