#include "process/chain.h"

#include <utility>

namespace prof {
namespace {

using Space = ChainFrame::Space;

constexpr size_t kKernelDefaultDepth = 127;

struct SpaceCodes {
  Space space;
  u16 cpu_mode;
  u64 marker;
};

constexpr SpaceCodes kSpaceCodes[] = {{Space::User, PERF_RECORD_MISC_USER, PERF_CONTEXT_USER},
                                      {Space::Kernel, PERF_RECORD_MISC_KERNEL, PERF_CONTEXT_KERNEL},
                                      {Space::GuestUser, PERF_RECORD_MISC_GUEST_USER, PERF_CONTEXT_GUEST_USER},
                                      {Space::GuestKernel, PERF_RECORD_MISC_GUEST_KERNEL, PERF_CONTEXT_GUEST_KERNEL},
                                      {Space::Hypervisor, PERF_RECORD_MISC_HYPERVISOR, PERF_CONTEXT_HV}};

// Takes out the frames that each SourceAddress hides, and those that only hide.
void settle_source_frames(std::vector<ChainFrame>& frames, RuntimesOwnFrames own_frames) {
  size_t kept = 0;
  for (ChainFrame frame : frames) {
    if (frame.space == Space::User && SourceAddress::is_one(frame.address)) {
      const SourceAddress source = SourceAddress::from_word(frame.address);
      if (own_frames == RuntimesOwnFrames::Hidden) kept -= std::min<size_t>(kept, source.hidden);
      if (source.function == 0) continue;
      frame = {frame.address};
    }
    frames[kept++] = frame;
  }
  frames.resize(std::max<size_t>(kept, 1));
}

}  // namespace

Space space_of_mode(u16 cpu_mode) {
  for (const SpaceCodes& codes : kSpaceCodes) {
    if (codes.cpu_mode == cpu_mode) return codes.space;
  }
  return Space::Other;
}

Space space_of_marker(u64 marker) {
  for (const SpaceCodes& codes : kSpaceCodes) {
    if (codes.marker == marker) return codes.space;
  }
  return Space::Other;
}

Place ChainFrame::place(const TaskState& task) const {
  const u64 instruction = address - is_return;
  switch (space) {
    case Space::User:
      return entered_kernel ? task.entry_place(instruction) : task.user_place(instruction);
    case Space::Kernel:
      return task.kernel_place(instruction);
    case Space::GuestUser:
      return {ImageTable::kGuestUser, address};
    case Space::GuestKernel:
      return {ImageTable::kGuestKernel, address};
    case Space::Hypervisor:
      return {ImageTable::kHypervisor, address};
    default:
      return {ImageTable::kUnmapped, address};
  }
}

bool chain_from_lbr(const Sample& sample, std::vector<u64>& chain) {
  const Words branches(sample.branches);
  if (branches.empty()) return false;
  chain.clear();
  size_t at = 0;
  for (; at < sample.chain.size(); ++at) {
    if (sample.chain[at] == PERF_CONTEXT_USER || sample.chain[at] == kContextUserDeferred) break;
    chain.push_back(sample.chain[at]);
  }
  const bool in_user = sample.cpu_mode() == PERF_RECORD_MISC_USER;
  // A kernel thread has no user frames, whatever the hardware still holds.
  if (!in_user && !sample.chain.empty() && at == sample.chain.size()) return false;
  // A marker goes before each address, as these are of the calls themselves and not where they return to.
  const auto add = [&](u64 address) {
    if (address >> 63 == 0) chain.insert(chain.end(), {PERF_CONTEXT_USER, address});
  };
  const bool has_entry = at + 1 < sample.chain.size() && sample.chain[at] == PERF_CONTEXT_USER;
  add(in_user ? sample.ip : has_entry ? sample.chain[at + 1] : branches[1]);
  for (size_t from = 0; from < branches.size(); from += kBranchEntrySize / 8) add(branches[from]);
  return true;
}

StackEnd read_chain(const Attr& attr, const Sample& sample, std::vector<ChainFrame>& frames,
                    RuntimesOwnFrames own_frames) {
  const Space own = space_of_mode(sample.cpu_mode());
  // Frames are written in place, which is faster than appending each.
  frames.resize(sample.chain.size() + 1);
  ChainFrame* last = frames.data();
  *last = {sample.ip, own};
  bool deferred = false;
  Space space = own;
  bool after_marker = true;
  bool passed_own = false;
  size_t depth = 0;
  size_t source_frames = 0;
  size_t closing_markers = 0;
  for (size_t index = 0; index < sample.chain.size(); ++index) {
    const u64 entry = sample.chain[index];
    if (is_context_marker(entry)) {
      deferred = entry == kContextUserDeferred;
      if (deferred) break;
      space = space_of_marker(entry);
      after_marker = true;
      ++closing_markers;
      continue;
    }
    closing_markers = 0;
    ++depth;
    source_frames += SourceAddress::is_one(entry) ? 1U : 0U;
    const bool interrupted = std::exchange(after_marker, false);
    // A precise sample's chain is taken a little after its address, perhaps once the thread is in the kernel. The
    // sample's own address stands in for the chain's first one.
    if (!passed_own && own == Space::User && space == Space::Kernel) continue;
    if (!std::exchange(passed_own, true) && space == own) continue;
    if (entry == 0) continue;
    const bool entered_kernel = space == Space::User && last->space == Space::Kernel;
    *++last = {entry, space, !interrupted, entered_kernel};
  }
  frames.resize(static_cast<size_t>(last + 1 - frames.data()));
  if (source_frames != 0) settle_source_frames(frames, own_frames);
  if (deferred) return StackEnd::NoStack;
  if (is_unwound(attr)) return static_cast<StackEnd>(std::min(closing_markers, static_cast<size_t>(StackEnd::TooDeep)));
  const size_t limit = attr.sample_max_stack == 0 ? kKernelDefaultDepth : attr.sample_max_stack;
  return depth - source_frames == limit ? StackEnd::TooDeep : StackEnd::Unchecked;
}

StackEnd read_unwound_chain(std::span<const u64> chain, std::vector<ChainFrame>& frames, RuntimesOwnFrames own_frames) {
  frames.clear();
  if (chain.size() < 2 || is_context_marker(chain[1])) return StackEnd::NoStack;
  Attr attr{};
  attr.sample_stack_user = 1;
  Sample sample;
  sample.misc = chain[0] == PERF_CONTEXT_KERNEL ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
  sample.ip = chain[1];
  sample.chain = Words(chain);
  return read_chain(attr, sample, frames, own_frames);
}

}  // namespace prof
