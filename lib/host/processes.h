// What procfs says of running tasks. A task may vanish at any moment, which gives an empty answer.
#pragma once

#include <optional>
#include <vector>

#include "base/result.h"
#include "base/types.h"
#include "host/roots.h"

namespace prof {

std::vector<int> list_processes(const Roots& roots);         // ascending
std::vector<int> list_threads(const Roots& roots, int pid);  // ascending

// The processes that a thread has started and that are still its children. Some kernels are built not to say.
std::vector<int> list_children(const Roots& roots, int pid, int tid);

// Whether no task has that id any more. A zombie still has its own.
bool is_reaped(u32 task);

// Whether the caller is in a PID namespace other than the machine's first.
bool in_nested_pid_namespace(const Roots& roots);

struct TaskStatus {
  std::string name;
  int pid = 0;  // of the process that the thread is in
  int parent_pid = 0;
  char state = '?';
};

std::optional<TaskStatus> read_task_status(const Roots& roots, int tid);
std::optional<std::string> read_task_name(const Roots& roots, int pid, int tid);

// The CPU that a thread is running on, or waiting for; none while it sleeps.
std::optional<int> read_running_cpu(const Roots& roots, int pid, int tid);

struct ProcessMapping {
  u64 start = 0;
  u64 end = 0;
  u64 file_offset = 0;
  u32 protection = 0;  // PROT_*
  bool shared = false;
  u32 device_major = 0;
  u32 device_minor = 0;
  u64 inode = 0;
  std::string path;  // empty for anonymous memory
};

// Reads through another thread when the first has exited.
Result<std::vector<ProcessMapping>> read_mappings(const Roots& roots, int pid);

}  // namespace prof
