// The flight recorder's periodic work. It has a thread of its own because it can be slow, and a signal or a stall
// has no time but that at which the recorder sees it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "capture/tracker.h"
#include "flight/memory_watch.h"

namespace prof {

class Chores {
 public:
  // Keeps the baselines of `memory` fresh, and sweeps `tracker`. Both must outlive it.
  static Result<std::unique_ptr<Chores>> start(MemoryWatch& memory, Tracker& tracker);

  MemoryState memory_snapshot();
  // Image ids stay valid while this is held.
  std::unique_lock<std::mutex> hold_off_sweeps() { return std::unique_lock(sweep_mutex_); }

 private:
  Chores(MemoryWatch& memory, Tracker& tracker);
  void work(const std::stop_token& stop);

  MemoryWatch& memory_;
  Tracker& tracker_;
  std::mutex memory_mutex_;
  std::mutex sweep_mutex_;
  std::condition_variable_any stopping_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace prof
