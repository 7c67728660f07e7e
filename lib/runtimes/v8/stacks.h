// Puts the JavaScript frames of one process among its native ones.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "runtimes/live_runtime.h"
#include "runtimes/v8/frame_names.h"

namespace prof::v8 {

// One thread at a time may use it.
class Stacks {
 public:
  Stacks(const Build& build, const TargetMemory& memory, SourceFunctions& functions)
      : build_(build), memory_(memory), functions_(functions) {}

  // V8 maps its builtins again near the code of each isolate.
  void add_builtins(u64 bias);
  bool is_builtin(u64 address) const;
  void note_generated(u64 address);

  // Names what it can of a capture while the heap is as the probe saw it, for add_frames() to find. True if it
  // met no new script. Only the functions of one that is being loaded are likely to go within milliseconds.
  bool prepare(const ProbedStack& probed, u64 now_ns);
  // `probed` may be empty.
  void add_frames(const ProbedStack& probed, Bytes copy, u64 now_ns, WalkedStack& stack);

 private:
  class Merge;

  bool is_generated(u64 address) const {
    return generated_pages_.contains(address >> kPageBits) && !is_builtin(address);
  }
  void look_for_builtins(u64 address);
  bool try_page(const RawFrame& frame, u64 now_ns);
  FrameNames& names(u64 now_ns);
  void complete(const ProbedStack& probed, u64 sp, std::vector<const ProbedFrame*>& records, WalkedStack& stack);

  const Build& build_;
  const TargetMemory& memory_;
  SourceFunctions& functions_;
  std::vector<u64> builtins_;  // where each copy starts
  absl::flat_hash_set<u64> generated_pages_;
  absl::flat_hash_map<u64, int> tried_pages_;
  std::unique_ptr<FrameNames> names_;
  // The callers of the outermost frame that the probe reaches, by its record's address and its pc.
  absl::flat_hash_map<std::pair<u64, u64>, std::vector<WalkedFrame>> roots_;
};

}  // namespace prof::v8
