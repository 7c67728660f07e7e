// The line in a task's `stat` file in procfs: "71 (a) b) S 1 ...". The name may hold anything, so the fields are
// counted from its last parenthesis.
#pragma once

#include <string>
#include <string_view>

#include "base/types.h"

namespace prof {

class TaskStat {
 public:
  // Numbered as in proc(5).
  enum Field {
    kParent = 4,
    kFlags = 9,
    kUserTicks = 14,
    kSystemTicks = 15,
    kChildrenUserTicks = 16,
    kChildrenSystemTicks = 17,
    kThreads = 20,
    kStartTicks = 22,
    kResidentPages = 24,
    kCodeStart = 26,
    kCodeEnd = 27,
    kStackStart = 28,
    kCpu = 39,
  };

  // `line` must outlive it.
  explicit TaskStat(std::string_view line);
  explicit TaskStat(std::string&&) = delete;

  // False for the empty text of a task that has gone.
  explicit operator bool() const { return !fields_.empty(); }
  std::string_view name() const { return name_; }
  char state() const { return fields_.empty() ? 'X' : fields_[0]; }
  bool has_exited() const { return state() == 'Z' || state() == 'X'; }
  bool forked_without_exec() const;
  // 0 if the line lacks it.
  u64 operator[](Field field) const;

 private:
  std::string_view name_;
  std::string_view fields_;  // from the state on
};

}  // namespace prof
