// The futex that each wait was for, and who ended it.
//
// Whoever wakes a lock's waiter is only the last of the holders that it waited for, and may have held the lock for a
// moment after another's long turn. So a wait for a lock is divided at each wake-up of any of its waiters, and each
// part goes to the thread that let go of the lock at its end. Only names tell a lock from a condition variable, and
// they come last, so until then each part has both its holder and the waker of the whole.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "perfdata/wait_records.h"
#include "profile/wakers.h"
#include "samples/sample_visitor.h"
#include "wall/thread_lives.h"

namespace prof {

// Among the ids that it gives, 0 is for none.
class WaitCauses {
 public:
  WaitCauses(const Pass& pass, const LockNotes& notes) : pass_(pass), notes_(notes) {}

  // Of the sample of a switch that `reader` has just read, whose stack that is.
  u32 lock_of_sample(SampleReader& reader, StackId stack);
  u32 lock_at(u32 pid, u64 address, std::span<const ChainFrame> frames, const TaskState& task);
  // Of the sample of sched_waking that `reader` has just read.
  u32 waker_of_sample(SampleReader& reader);
  // In the order of their times.
  void note_wake_up(const Spell& wait, u64 time_ns);

  struct Part {
    u32 cause = 0;
    u64 until_ns = ~u64{0};
  };
  // The part of a spell that begins at that time.
  Part part_of(const Spell& spell, u64 from_ns);

  struct Lock {
    u32 pid = 0;
    u64 process_born = 0;
    u64 address = 0;
    std::string name;  // empty unless it is in a variable
  };
  struct Waker {
    enum class Kind : u8 { Unknown, Thread, Outsider, Interrupt };
    Kind kind = Kind::Unknown;
    std::string comm;
    StackId stack = kNoWaitStack;
  };
  struct Cause {
    u32 lock = 0;
    u32 waker = 0;
    u32 holder = 0;
  };
  struct Tables {
    std::vector<Lock> locks{1};
    std::vector<Waker> wakers{1};
    std::vector<Cause> causes{1};
  };
  Tables take() { return std::move(tables_); }

 private:
  struct Turn {
    u64 until_ns = 0;
    u32 holder = 0;
  };

  const Pass pass_;
  const LockNotes& notes_;
  Tables tables_;
  absl::flat_hash_map<std::tuple<u32, u64, u64>, u32> locks_;                    // by process and address
  absl::flat_hash_map<std::tuple<u32, u64, u64, StackId>, u32> locks_by_stack_;  // the same, for a stack
  absl::flat_hash_map<std::tuple<Waker::Kind, u32, StackId>, u32> wakers_by_thread_;
  absl::flat_hash_map<std::tuple<Waker::Kind, std::string, StackId>, u32> wakers_;
  absl::flat_hash_map<std::tuple<u32, u32, u32>, u32> causes_;
  absl::flat_hash_map<u32, std::vector<Turn>> turns_;  // by lock, ascending
  std::vector<ChainFrame> frames_;
};

}  // namespace prof
