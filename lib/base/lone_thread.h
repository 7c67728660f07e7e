// Keeps work on its own thread, for a caller that already has a job for every CPU.
#pragma once

namespace prof {

// While one lives, usable_cpus() is 1 on the thread that made it.
class LoneThread {
 public:
  LoneThread();
  ~LoneThread();
  LoneThread(const LoneThread&) = delete;
  LoneThread& operator=(const LoneThread&) = delete;
};

}  // namespace prof
