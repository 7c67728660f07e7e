// Names generated code, telling apart the functions that had one address at different times.
#pragma once

#include "jit/jit_code.h"
#include "process/process_model.h"
#include "symbols/image_names.h"

namespace prof {

class JitNames {
 public:
  // `monotonic` says that the samples' times can be compared with a jitdump's.
  JitNames(JitCode code, bool monotonic);

  // For the process model, by time. Each gives its addresses offsets that stand for one function alone.
  const std::vector<CodeChange>& changes() const { return changes_; }
  const std::vector<Notice>& notices() const { return notices_; }

  // `offsets` ascend. Several threads may call this at once.
  ImageNames name(u32 pid, std::span<const u64> offsets, bool with_lines) const;

 private:
  struct Process {
    u32 parent = 0;
    u64 forked_ns = 0;
    std::vector<u32> by_start;  // into `functions_`
    bool has_timed_code = false;
  };
  struct Answer;
  class Cover;

  const Process* find(u32 pid) const;
  bool inherits_timed_code(const Process& process) const;
  void list_changes(u32 pid, const Process& process);
  // `as_of_ns` is for an ancestor: when the line of its descendant left it.
  void look_up(const Process& process, std::optional<u64> as_of_ns, std::span<const u64> addresses,
               std::span<Answer> answers) const;

  std::vector<JitFunction> functions_;
  std::vector<bool> is_change_;  // for each of those
  std::map<u32, Process> processes_;
  std::vector<CodeChange> changes_;
  std::vector<Notice> notices_;
};

}  // namespace prof
