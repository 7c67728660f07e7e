// The names and mappings of every task, at every moment of a recording.
//
// A moment is a time where the records carry one, and otherwise a position in the file. Because the past is kept,
// samples can be looked up in any order, and by many threads at once while nothing is being applied.
#pragma once

#include "process/image_table.h"
#include "process/timeline.h"

namespace prof {

// An address as an offset in an image.
struct Place {
  ImageId image = ImageTable::kUnmapped;
  u64 offset = 0;
  bool operator==(const Place&) const = default;
};

struct Memory {
  AddressSpace space;
  // While the kernel is still inside execve, the thread's saved registers point into the old program.
  AddressSpace before_exec;
  u32 version = 0;  // equal versions have equal mappings; 0 is the empty one
  // The process's own image for all its generated code, even what it inherited, and the CodeChanges there so far.
  ImageId jit_image = ImageTable::kUnmapped;
  AddressSpace changed_code;
  u64 born = 0;  // of the process, as in TaskState
};

// From `when` on, the generated code at these addresses has other offsets in its image, as it is another function.
struct CodeChange {
  u64 when = 0;
  u32 pid = 0;
  Mapping code;
};

// One thread at one moment. The pointers are valid until the model next changes.
struct TaskState {
  const std::string* comm = nullptr;  // null when no record has named it
  const Memory* user = nullptr;
  const Memory* kernel = nullptr;
  Validity validity;
  // Tells apart the threads that have had one id: the moment of the fork, or 0 for the first that the model knew.
  u64 born = 0;

  Place user_place(u64 address) const;
  // For the user address at which a kernel sample entered the kernel.
  Place entry_place(u64 address) const;
  Place kernel_place(u64 address) const;
};

class ProcessModel {
 public:
  ProcessModel();

  // In the order of their moments.
  void apply(const Sideband& record, u64 when);
  void apply(const CodeChange& change);

  // A recorder has no use for the past. From now on, a task that changes drops its states from before `when`.
  void keep_only_since(u64 when) { horizon_ = when; }
  // Neither does anything if the id has been used again since the exit.
  void forget_thread(u32 tid, u64 exited);
  void forget_process(u32 pid, u64 exited);

  void forget_cgroup(u64 id) { cgroups_.erase(id); }
  // Drops every task's states from before that time, and gives the images that the remaining ones map. No record tells
  // of an unmapping, so it also joins the scattered generated code of a process that has a great deal of it.
  std::unordered_set<ImageId> trim();

  bool knows_process(u32 pid) const { return processes_.contains(pid); }
  // Of threads and processes.
  std::vector<u32> task_ids() const;
  const std::unordered_map<u64, std::string>& cgroups() const { return cgroups_; }

  TaskState at(u32 pid, u32 tid, u64 when) const;
  // Empty when no record names it.
  std::string_view cgroup_path(u64 id) const;

  ImageTable& images() { return images_; }
  const ImageTable& images() const { return images_; }

 private:
  struct Name {
    std::optional<std::string> comm;
    u64 born = 0;
  };

  void map(Timeline<Memory>& timeline, const Mapping& mapping, u64 when);
  void rename(const CommRecord& comm, u64 when);
  void fork(const TaskRecord& task, u64 when);
  void note_exit(u32 tid);

  ImageTable images_;
  Timeline<Memory> kernel_;
  std::unordered_map<u32, Timeline<Memory>> processes_;
  std::unordered_map<u32, Timeline<Name>> names_;
  std::unordered_set<u32> exited_unchanged_;  // threads known only from moment 0, until their ids are used again
  std::unordered_map<u64, std::string> cgroups_;
  Memory no_memory_;
  u32 versions_ = 0;
  u64 horizon_ = 0;
};

// ":1234" for a thread that has none.
std::string comm_of(const TaskState& task, u32 tid);

}  // namespace prof
