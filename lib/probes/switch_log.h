// The kernel's own account of when single threads left a CPU, to prove that one has not run since a sample.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "events/kernel.h"

namespace prof {

// One time on a CPU, after which the thread has not run.
struct LastRun {
  u64 from_ns = 0;  // 0 if the log began later
  u64 until_ns = 0;
  bool preempted = false;
};

// It takes a descriptor and two locked pages, and makes each of the thread's switches write a record.
class SwitchLog {
 public:
  static Result<SwitchLog> open(Kernel& kernel, u32 tid, clockid_t clock);

  // The time of its newest switch, in or out; 0 before the first.
  u64 newest_ns() const;
  // Empty while the thread is on a CPU, and before its first switch.
  std::optional<LastRun> last_run() const;

 private:
  SwitchLog(Fd event, MemoryMap ring) : event_(std::move(event)), ring_(std::move(ring)) {}

  Fd event_;
  MemoryMap ring_;
};

// The logs of a bounded number of threads. Any thread may call it.
class SwitchLogs {
 public:
  SwitchLogs(Kernel& kernel, clockid_t clock) : kernel_(kernel), clock_(clock) {}

  // Null if the thread has none.
  std::shared_ptr<const SwitchLog> find(u32 tid, u64 now_ns);
  // Does nothing if the thread has one, or there is no room.
  void start(u32 tid, u64 now_ns);
  void stop(u32 tid);
  void stop_unused(u64 since_ns);

 private:
  struct Entry {
    std::shared_ptr<const SwitchLog> log;  // null if it was refused
    u64 used_ns = 0;
  };

  Kernel& kernel_;
  const clockid_t clock_;
  std::mutex mutex_;
  std::unordered_map<u32, Entry> entries_;
};

}  // namespace prof
