// The addresses of a sample that `script` names. Both of its passes take them from here.
#pragma once

#include "samples/traced_items.h"

namespace prof {

inline ChainFrame sampled_frame(const Sample& sample) { return {sample.ip, space_of_mode(sample.cpu_mode())}; }
// For a data address or a branch, which the sample does not put in a space.
inline ChainFrame frame_at(u64 address) { return traced_frame(address); }

// Unlike read_chain(), it gives the chain as it was recorded, null addresses included.
template <typename Visit>
void visit_recorded_chain(const Sample& sample, size_t most, Visit visit) {
  using Space = ChainFrame::Space;
  const Words chain = sample.chain;
  Space space = space_of_mode(sample.cpu_mode());
  bool is_return = false;
  bool in_kernel = space == Space::Kernel;
  for (size_t index = 0; index < chain.size() && most != 0; ++index) {
    const u64 entry = chain[index];
    if (is_context_marker(entry)) {
      space = space_of_marker(entry);
      is_return = false;
      continue;
    }
    visit(ChainFrame{entry, space, is_return && entry != 0, in_kernel && space == Space::User});
    --most;
    is_return = true;
    in_kernel = space == Space::Kernel;
  }
}

struct SampledBranch {
  u64 from = 0;
  u64 to = 0;
  u64 flags = 0;
};

template <typename Visit>
void visit_branches(const Sample& sample, Visit visit) {
  for (size_t at = 0; at + kBranchEntrySize <= sample.branches.size(); at += kBranchEntrySize) {
    visit(load<SampledBranch>(sample.branches.data() + at));
  }
}

}  // namespace prof
