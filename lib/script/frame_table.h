// Remembers something small about every frame that was seen, until there are too many. Unlike in a FrameCache, frames
// do not push each other out, which suits a value that is dear to make and is wanted for every frame of every sample.
#pragma once

#include <vector>

#include "process/frame_cache.h"

namespace prof {

template <typename Value>
class FrameTable {
 public:
  // `make(Place)` gives the value of a frame that is not remembered. It may call clear().
  template <typename Make>
  Value get(ChainFrame frame, const TaskState& task, Make make) {
    const u64 context = frame_context(frame, task);
    const Slot& slot = find(frame.address, context);
    if (slot.context != kVacant) [[likely]]
      return slot.value;
    return add({frame.address, context, make(ChainFrame(frame).place(task))});
  }

  void clear() {
    std::fill(slots_.begin(), slots_.end(), Slot());
    used_ = 0;
  }

 private:
  static constexpr u64 kVacant = ~u64{0};
  static constexpr int kFewestBits = 8;
  static constexpr int kMostBits = 17;

  struct Slot {
    u64 address = 0;
    u64 context = kVacant;
    Value value{};
  };

  Slot& find(u64 address, u64 context) {
    constexpr u64 kGolden = 0x9e3779b97f4a7c15;
    const size_t mask = (size_t{1} << bits_) - 1;
    for (size_t index = (address ^ context * kGolden) * kGolden >> (64 - bits_);; index = (index + 1) & mask) {
      Slot& slot = slots_[index];
      if ((slot.address == address && slot.context == context) || slot.context == kVacant) return slot;
    }
  }

  [[gnu::noinline]] Value add(const Slot& added) {
    if (2 * used_ >= slots_.size()) make_room();
    ++used_;
    return (find(added.address, added.context) = added).value;
  }

  void make_room() {
    if (bits_ == kMostBits) return clear();
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size_t{1} << ++bits_))) {
      if (slot.context != kVacant) find(slot.address, slot.context) = slot;
    }
  }

  int bits_ = kFewestBits;
  size_t used_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << kFewestBits);
};

// The text of each frame, made once.
class FrameTexts {
 public:
  // `make(Place)` gives a string. The view is valid until the next call.
  template <typename Make>
  std::string_view get(ChainFrame frame, const TaskState& task, Make make) {
    const Span span = spans_.get(frame, task, [&](Place place) { return keep(make(place)); });
    return {texts_.data() + span.start, span.size};
  }

 private:
  static constexpr size_t kMostBytes = 8 << 20;

  struct Span {
    u32 start = 0;
    u32 size = 0;
  };

  Span keep(std::string_view text) {
    if (texts_.size() + text.size() > kMostBytes) {
      texts_.clear();
      spans_.clear();
    }
    const Span span{static_cast<u32>(texts_.size()), static_cast<u32>(text.size())};
    texts_ += text;
    return span;
  }

  FrameTable<Span> spans_;
  std::string texts_;
};

}  // namespace prof
