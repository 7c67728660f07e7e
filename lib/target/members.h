// Which threads and processes belong to the target, and when. Ids are reused, and samples are judged some time after
// they were taken, so every answer is for a moment.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>

#include "process/timeline.h"
#include "records/sideband.h"

namespace prof {

class Members {
 public:
  // With `inherit`, whatever a member starts is a member.
  explicit Members(bool inherit) : inherit_(inherit) {}

  // Its process then counts for its mappings, but its other threads do not.
  void add_thread(u32 pid, u32 tid, u64 since_ns);
  // With every thread that it has or will have.
  void add_process(u32 pid, u64 since_ns);
  void remove(u32 id, u64 when_ns);
  // Call it with every FORK and EXIT, in time order. True if the task is a member.
  bool follow(const TaskRecord& task, u64 when_ns);

  bool has(u32 pid, u32 tid, u64 when_ns) const;
  bool has_thread(u32 tid, u64 when_ns) const;
  bool has_process(u32 pid, u64 when_ns) const;
  // At that moment or at any later one.
  bool has_process_since(u32 pid, u64 when_ns) const;

  // A task still runs after its EXIT, for as long as its memory takes to free. So it is forgotten only when
  // `has_gone` says so, and no sample from before then can still come: none is older than `horizon_ns`.
  void forget_exited(u64 horizon_ns, u64 now_ns, const std::function<bool(u32)>& has_gone);
  // After records were lost, any member may have exited.
  void doubt_all(u64 now_ns);
  size_t size() const { return tasks_.size(); }

 private:
  struct Task {
    Validity thread{0, 0};
    Validity process{0, 0};
    bool whole = false;
    bool exited = false;
  };
  struct Exit {
    u32 id = 0;
    u64 due_ns = 0;
  };

  void note_exit(u32 id, Task& task, u64 when_ns);

  const bool inherit_;
  absl::flat_hash_map<u32, Task> tasks_;
  std::deque<Exit> exits_;
};

}  // namespace prof
