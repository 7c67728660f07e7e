#include "process/chain.h"

#include <utility>

namespace prof {
namespace {

using Space = ChainFrame::Space;

constexpr size_t kKernelDefaultDepth = 127;

}  // namespace

Space space_of_mode(u16 cpu_mode) {
  return cpu_mode == PERF_RECORD_MISC_USER     ? Space::User
         : cpu_mode == PERF_RECORD_MISC_KERNEL ? Space::Kernel
                                               : Space::Other;
}

Space space_of_marker(u64 marker) {
  return marker == static_cast<u64>(PERF_CONTEXT_USER)     ? Space::User
         : marker == static_cast<u64>(PERF_CONTEXT_KERNEL) ? Space::Kernel
                                                           : Space::Other;
}

Place ChainFrame::place(const TaskState& task) const {
  const u64 instruction = address - is_return;
  switch (space) {
    case Space::User:
      return entered_kernel ? task.entry_place(instruction) : task.user_place(instruction);
    case Space::Kernel:
      return task.kernel_place(instruction);
    default:
      return {ImageTable::kUnmapped, address};
  }
}

StackEnd read_chain(const Attr& attr, const Sample& sample, std::vector<ChainFrame>& frames) {
  const Space own = space_of_mode(sample.cpu_mode());
  frames.assign(1, {sample.ip, own});
  Space space = own;
  bool after_marker = true;
  bool passed_own = false;
  size_t depth = 0;
  size_t closing_markers = 0;
  for (size_t index = 0; index < sample.chain.size(); ++index) {
    const u64 entry = sample.chain[index];
    if (is_context_marker(entry)) {
      space = space_of_marker(entry);
      after_marker = true;
      ++closing_markers;
      continue;
    }
    closing_markers = 0;
    ++depth;
    const bool interrupted = std::exchange(after_marker, false);
    // A precise sample's chain is taken a little after its address, perhaps once the thread is in the kernel. The
    // sample's own address stands in for the chain's first one.
    if (!passed_own && own == Space::User && space == Space::Kernel) continue;
    if (!std::exchange(passed_own, true) && space == own) continue;
    if (entry == 0) continue;
    const bool entered_kernel = space == Space::User && frames.back().space == Space::Kernel;
    frames.push_back({entry, space, !interrupted, entered_kernel});
  }
  if (is_unwound(attr)) return static_cast<StackEnd>(std::min(closing_markers, static_cast<size_t>(StackEnd::TooDeep)));
  const size_t limit = attr.sample_max_stack == 0 ? kKernelDefaultDepth : attr.sample_max_stack;
  return depth == limit ? StackEnd::TooDeep : StackEnd::Unchecked;
}

}  // namespace prof
