#include "script/printed_frames.h"

#include "analysis/item_tasks.h"

namespace prof {

ChainFrame sampled_frame(const Sample& sample) { return {sample.ip, space_of_mode(sample.cpu_mode())}; }

ChainFrame frame_at(u64 address) { return traced_frame(address); }

void read_recorded_chain(const Sample& sample, size_t most, std::vector<ChainFrame>& frames) {
  using Space = ChainFrame::Space;
  frames.clear();
  Space space = space_of_mode(sample.cpu_mode());
  bool is_return = false;
  bool in_kernel = space == Space::Kernel;
  for (size_t index = 0; index < sample.chain.size() && frames.size() < most; ++index) {
    const u64 entry = sample.chain[index];
    if (is_context_marker(entry)) {
      space = space_of_marker(entry);
      is_return = false;
      continue;
    }
    frames.push_back({entry, space, is_return && entry != 0, in_kernel && space == Space::User});
    is_return = true;
    in_kernel = space == Space::Kernel;
  }
}

}  // namespace prof
