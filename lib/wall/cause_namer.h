// Once a Profile has its names, turns the cause of each wait into the name of a lock and the stack of a waker.
#pragma once

#include "wall/wait_causes.h"

namespace prof {

class CauseNamer {
 public:
  // `wakers` is null if they are not wanted.
  CauseNamer(Profile& profile, ProfileTables& tables, WaitCauses::Tables causes, WakerStacks* wakers);

  // For an entry that was Blocked at the stack `left_at`, and whose detail is still a cause. Its own stack has the
  // state's frame by now.
  void name(Profile::Entry& entry, StackId left_at);

 private:
  bool is_on_futex(StackId stack);
  u32 detail_of(u32 lock);
  u32 shown_waker(u32 id, bool held);
  WakerStacks::Waker describe(const WaitCauses::Waker& waker, bool held) const;

  Profile& profile_;
  ProfileTables& tables_;
  const WaitCauses::Tables causes_;
  WakerStacks* const wakers_;
  absl::flat_hash_map<std::tuple<u32, u64, std::string_view>, u32> namesakes_;  // how many locks of a process
  std::vector<u32> details_;                                                    // by lock
  absl::flat_hash_map<StackId, bool> on_futex_;
  absl::flat_hash_map<std::pair<u32, bool>, u32> shown_;
  absl::flat_hash_map<std::pair<StackId, u32>, StackId> stacks_;  // by a wait's stack and its shown waker
};

}  // namespace prof
