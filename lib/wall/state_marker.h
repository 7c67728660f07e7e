// Once a Profile has its names, gives each spell its state, and puts that state's frame inside its stack.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "profile/wait_purpose.h"

namespace prof {

class StateMarker {
 public:
  explicit StateMarker(Profile& profile);

  // False for the wait after a thread's last switch, which only a lost record of its exit lets through.
  bool mark(Profile::Entry& entry);

 private:
  using Marked = std::pair<StackId, ThreadState>;

  StackId add_stack(StackId inner, ThreadState state);

  Profile& profile_;
  const LocationId first_;
  WaitJudge judge_{profile_};
  std::vector<std::optional<ThreadRole>> roles_;  // by thread
  absl::flat_hash_map<std::tuple<StackId, ThreadState, ThreadRole>, std::optional<Marked>> marked_;
};

}  // namespace prof
