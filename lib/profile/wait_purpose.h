// What a wait is for, from the user's frames: the function that says so, and the state that follows from it.
//
// The kernel's frames only say how a thread waits. Its state is changed where names prove another, and never on a
// guess. Inlined functions are left out, so that debug data changes neither a state nor a row.
#pragma once

#include <unordered_map>

#include "profile/wait_clues.h"

namespace prof {

// Stacks may start with a state's mark. The Profile must outlive it.
class WaitJudge {
 public:
  explicit WaitJudge(const Profile& profile) : profile_(profile) {}

  // `cause` is what cause_of_wait() made of the stack.
  ThreadState state_of(StackId stack, ThreadState cause, ThreadRole role);

  // Whether a wait in this state could be for work, though no name proves it.
  bool may_be_idle(StackId stack, ThreadState state);

  struct Purpose {
    std::string_view name;  // empty without user frames
    u32 depth = 0;          // of its frame in the stack; those before it only say how the thread waits
  };
  Purpose purpose_of(StackId stack);

 private:
  struct Reading;
  Reading read(StackId stack);
  const WaitClues& clues_at(LocationId location);
  bool proves_idle(const Reading& wait, ThreadState cause, ThreadRole role);

  const Profile& profile_;
  std::unordered_map<FunctionId, WaitClues> clues_;
};

// Adds its purpose to the mark of each wait, so that tables have rows such as "[lock] XactLockTableWait".
void name_waits(Profile& profile);

// The two parts of such a name. A mark that has no purpose, and any other name, is all `mark`.
struct WaitName {
  std::string_view mark;
  std::string_view purpose;
};
WaitName split_wait_name(std::string_view symbol);

// After name_waits(): how many of the callers of a stack's mark only say how the thread waits. 0 without a mark.
u32 plumbing_under_mark(const Profile& profile, LocationId innermost);

}  // namespace prof
