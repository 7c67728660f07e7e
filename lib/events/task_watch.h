// Tells when the tasks that prof has attached to have all exited, without touching them.
#pragma once

#include "base/fd.h"
#include "events/target.h"

namespace prof {

// The last exit is all that matters, so it watches one task at a time, with at most one descriptor.
class TaskWatch {
 public:
  TaskWatch(const TargetRequest& request, Roots roots);

  // Readable when all_gone() is worth asking again. Threads, and kernels before 5.3, have none (-1), and need asking
  // from time to time.
  int fd() const { return pidfd_.get(); }
  // A zombie counts as gone.
  bool all_gone();

 private:
  struct Task {
    int id = 0;
    bool whole_process = false;
    u64 start_ticks = 0;  // tells it from a later task with the same id
  };
  bool is_alive(const Task& task) const;

  Roots roots_;
  std::vector<Task> tasks_;
  Fd pidfd_;  // of the last of them
};

}  // namespace prof
