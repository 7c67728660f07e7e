// The frames of a sample: its own address, then its callers.
#pragma once

#include <vector>

#include "process/process_model.h"
#include "process/stack_end.h"

namespace prof {

struct ChainFrame {
  enum class Space : u8 { User, Kernel, Other };  // a hypervisor's or a guest's addresses cannot be looked up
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

// Replaces `frames`.
StackEnd read_chain(const Attr& attr, const Sample& sample, std::vector<ChainFrame>& frames);

}  // namespace prof
