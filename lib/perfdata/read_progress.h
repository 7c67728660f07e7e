// How far the reading of a recording has got. Readers note it as they go, and another thread may look at any time.
#pragma once

#include <atomic>

#include "base/types.h"

namespace prof {

class ReadProgress {
 public:
  enum class Stage : u8 { Opening, Checking, Reading, Naming, Finishing };

  void enter(Stage stage) { stage_.store(stage, std::memory_order_relaxed); }
  // Starts a pass over the file.
  void start_pass(Stage stage) {
    percent_.store(0, std::memory_order_relaxed);
    enter(stage);
  }
  void reach(u64 offset, u64 size) { percent_.store(static_cast<u8>(offset * 100 / size), std::memory_order_relaxed); }

  Stage stage() const { return stage_.load(std::memory_order_relaxed); }
  // Of the file, while checking or reading it.
  unsigned percent() const { return percent_.load(std::memory_order_relaxed); }

 private:
  std::atomic<Stage> stage_ = Stage::Opening;
  std::atomic<u8> percent_ = 0;
};

}  // namespace prof
