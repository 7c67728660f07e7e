// The addresses of a sample that `script` names. Both of its passes take them from here.
#pragma once

#include "process/chain.h"

namespace prof {

ChainFrame sampled_frame(const Sample& sample);
// For a data address or a branch, which the sample does not put in a space.
ChainFrame frame_at(u64 address);
// Replaces `frames`. Unlike read_chain(), it gives the chain as it was recorded, null addresses included.
void read_recorded_chain(const Sample& sample, size_t most, std::vector<ChainFrame>& frames);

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
