// Remembers something about the frames that were seen lately, to spare looking their addresses up again.
#pragma once

#include "process/chain.h"

namespace prof {

// All that a frame's place depends on, besides its address.
inline u64 frame_context(const ChainFrame& frame, const TaskState& task) {
  const u64 version = (frame.space == ChainFrame::Space::Kernel ? task.kernel : task.user)->version;
  return version << 5 | static_cast<u64>(frame.space) << 2 | frame.is_return << 1 | frame.entered_kernel;
}

template <typename Value>
class FrameCache {
 public:
  // `make(Place)` gives the value of a frame that is not remembered.
  template <typename Make>
  const Value& get(const ChainFrame& frame, const TaskState& task, Make make) {
    if (slots_.empty()) slots_.resize(size_t{1} << kSlotBits);
    const u64 context = frame_context(frame, task);
    Slot& slot = slots_[(frame.address + context) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)];
    if (slot.address != frame.address || slot.context != context)
      slot = {frame.address, context, make(frame.place(task))};
    return slot.value;
  }

 private:
  static constexpr int kSlotBits = 14;

  struct Slot {
    u64 address = 0;
    u64 context = ~u64{0};
    Value value{};
  };

  std::vector<Slot> slots_;
};

}  // namespace prof
