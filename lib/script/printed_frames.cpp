#include "script/printed_frames.h"

#include "samples/item_tasks.h"

namespace prof {

ChainFrame sampled_frame(const Sample& sample) { return {sample.ip, space_of_mode(sample.cpu_mode())}; }

ChainFrame frame_at(u64 address) { return traced_frame(address); }

}  // namespace prof
