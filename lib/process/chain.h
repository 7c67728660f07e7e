// The frames of a sample: its own address, then its callers.
#pragma once

#include <vector>

#include "process/process_model.h"
#include "process/stack_end.h"

namespace prof {

struct ChainFrame {
  // Only the first two can be looked up.
  enum class Space : u8 { User, Kernel, GuestUser, GuestKernel, Hypervisor, Other };
  u64 address = 0;
  Space space = Space::User;
  bool is_return = false;       // so the call is the instruction before it
  bool entered_kernel = false;  // the user address at which a kernel sample left user space

  // The place of the instruction itself.
  Place place(const TaskState& task) const;
};

ChainFrame::Space space_of_mode(u16 cpu_mode);
ChainFrame::Space space_of_marker(u64 marker);

// Whether a chain's user frames come from prof's unwinder: the attr has the size of a stack copy, but not the field.
inline bool is_unwound(const Attr& attr) {
  return attr.sample_stack_user != 0 && !(attr.sample_type & PERF_SAMPLE_STACK_USER);
}

// Whether branch stacks hold the calls that have not yet returned, rather than the latest branches.
inline bool has_lbr_call_stacks(const Attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_BRANCH_STACK) && (attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

// Replaces `chain` with the sample's kernel frames, its user address, and the calls in its LBR call stack. False when
// it has none.
bool chain_from_lbr(const Sample& sample, std::vector<u64>& chain);

// Those of an interpreter or a virtual machine, for which the frames of its language stand.
enum class RuntimesOwnFrames : bool { Hidden, Shown };

// Replaces `frames`. A chain whose user frames are still deferred is cut there.
StackEnd read_chain(const Attr& attr, const Sample& sample, std::vector<ChainFrame>& frames,
                    RuntimesOwnFrames own_frames);
// The same for an unwound chain that comes without a sample. It may have no frames.
StackEnd read_unwound_chain(std::span<const u64> chain, std::vector<ChainFrame>& frames, RuntimesOwnFrames own_frames);

}  // namespace prof
