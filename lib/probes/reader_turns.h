// A reader preempts the thread that it reads. With --wall that would pass for the thread's wait for a CPU, so these
// switches are left out, and the time counts as running, like that of the sample's interrupt.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "records/event_table.h"

namespace prof {

// When one reader has lately had its CPU. Any thread may call it.
class ReaderTurns {
 public:
  void add(u64 from_ns, u64 until_ns);
  // Whether its turns, and the switches to and from it, account for that time.
  bool fill(u64 from_ns, u64 until_ns) const;

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<u64, u64>> turns_;
};

using WasReadersTime = std::function<bool(u32 cpu, u64 from_ns, u64 until_ns)>;

// Gives `records` without each preemption that was a reader's: its sample, and the switches out and back in. The result
// may lie in `spare`.
Bytes without_readers_switches(Bytes records, const EventTable& events, const WasReadersTime& was_readers,
                               Buffer& spare);

inline bool samples_switches(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

}  // namespace prof
