// Where the running kernel keeps what a probe needs to know of a task, by the kernel's own description (BTF).
#pragma once

#include <optional>

#include "base/result.h"
#include "base/types.h"

namespace prof {

struct TaskLayout {
  // Of task_struct.
  i32 flags = 0;
  i32 tid = 0;
  i32 leader = 0;
  i32 parent = 0;
  i32 start_time = 0;
  i32 ids = 0;  // points at its `struct pid`
  i32 thread_pointer = 0;
  i32 group = 0;  // points at its `signal_struct`
  // Of signal_struct.
  i32 group_flags = 0;
  // Of struct pid, which ends with an id for each level of namespace.
  i32 deepest_level = 0;
  i32 levels = 0;
  i32 level_size = 0;
  i32 level_id = 0;
  i32 level_namespace = 0;
  // Of pid_namespace.
  i32 namespace_inode = 0;

  // From Linux 6.3 a sample is filled in before its program runs, whose context points at it.
  struct SampleData {
    i32 in_context = 0;
    i32 filled = 0;  // PERF_SAMPLE_* bits
    i32 time = 0;
  };
  std::optional<SampleData> sample;
  bool gives_user_registers = false;  // from Linux 5.15
  u32 iterator = 0;                   // the type that an iterator of tasks attaches to
};

Result<TaskLayout> read_task_layout();

}  // namespace prof
