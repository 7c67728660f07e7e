// The last frames of a stack, where they are certain without being seen. Debian's libc keeps no frame pointers, so the
// kernel's walk ends in __libc_start_call_main or start_thread, one or two frames short of the root.
//
// A cut stack is joined only at a function that cannot return and belongs to the start-up of a program or thread, and
// only while every whole stack through that address has ended alike. Matching addresses further in prove nothing: a
// function may have another caller that has only ever been sampled deep.
#pragma once

#include "unwind/rule_store.h"

namespace prof {

inline constexpr size_t kMostOuterFrames = 3;

// Return addresses: the one to join at, then its callers.
struct OuterFrames {
  size_t count = 0;  // 0 when nothing may be joined here
  std::array<u64, kMostOuterFrames> addresses{};
  std::array<Place, kMostOuterFrames> places{};
};

// Shared by the threads. A process and its forks share entries, having the same code at the same addresses.
struct KnownOuterFrames {
  std::mutex mutex;
  std::unordered_map<u64, OuterFrames> by_address;
  std::atomic<u64> changes = 0;
};

// One for each thread.
class StackJoiner {
 public:
  StackJoiner(RuleStore& rules, KnownOuterFrames& known) : rules_(rules), known_(known) {}

  // Takes the end of a whole stack, from a return address on. True if a stack cut there would be joined.
  bool learn(std::span<const u64> frames, const TaskState& task);
  // The callers of a return address, if they are certain.
  std::span<const u64> callers_of(u64 address, const TaskState& task);

 private:
  struct Seen {
    u64 address = 0;
    u64 changes = ~u64{0};
    u32 memory_version = 0;
    std::optional<OuterFrames> frames;  // empty if nothing is known that fits these mappings
  };
  const std::optional<OuterFrames>& look_up(u64 address, const TaskState& task);
  bool is_start_up(const OuterFrames& frames);

  RuleStore& rules_;
  KnownOuterFrames& known_;
  std::array<Seen, 64> recent_;
};

}  // namespace prof
