// The rules of every image, and each thread's cache of them.
#pragma once

#include <atomic>
#include <mutex>

#include "unwind/file_rules.h"

namespace prof {

// Shared by the threads. A file is opened on first use, and locked for each, as libelf and libdw require.
class RuleStore {
 public:
  RuleStore(Architecture architecture, const ImageTable& images, UnwindTables::Files files);

  const CallingConvention& convention() const { return convention_; }
  const Image& image(ImageId id) const { return images_[id]; }

  UnwindRule rule_at(Place place, bool is_return);
  // What `use` gives for the image's FileRules, or the result type's default if it has no file.
  template <typename Use>
  auto with_file(ImageId image, Use use) -> decltype(use(std::declval<FileRules&>())) {
    Entry& entry = entry_of(image);
    const std::unique_lock lock = lock_soon(entry.mutex);
    if (!entry.opened) open(image, entry);
    if (!entry.rules) return {};
    return use(*entry.rules);
  }

  std::vector<ImageId> opened();
  void forget(ImageId image);
  // Changes when an image that had no file may have one again. Other rules stay true, since an image is its content.
  u64 epoch() const { return epoch_.load(std::memory_order_relaxed); }

 private:
  struct Entry {
    std::mutex mutex;
    bool opened = false;
    std::optional<FileRules> rules;
  };
  static std::unique_lock<std::mutex> lock_soon(std::mutex& mutex);
  Entry& entry_of(ImageId image);
  void open(ImageId image, Entry& entry);

  const CallingConvention& convention_;
  const ImageTable& images_;
  UnwindTables::Files files_;
  std::mutex mutex_;
  std::unordered_map<ImageId, Entry> entries_;
  std::atomic<u64> epoch_ = 0;
};

// One thread's. A hit takes no lock and allocates nothing.
class RuleCache {
 public:
  explicit RuleCache(RuleStore& store);

  // Before each stack.
  void enter(const AddressSpace& space);

  // Valid until the next call.
  const UnwindRule& find(u64 address, bool is_return) {
    const u64 instruction = address - is_return;
    if (!mapping_->contains(instruction) && !find_mapping(instruction)) return not_code_;
    const u64 position = mapping_->offset_of(instruction) << 1 | is_return;
    for (size_t index = slot_of(mapping_->image, position);; index = (index + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[index];
      if (slot.position == position && slot.image == mapping_->image) return slot.rule;
      if (slot.image == kFree) return fill(position);
    }
  }

 private:
  static constexpr ImageId kFree = ~ImageId{0};
  struct alignas(64) Slot {
    u64 position = 0;
    ImageId image = kFree;
    UnwindRule rule;
  };
  static_assert(sizeof(Slot) == 64);

  size_t slot_of(ImageId image, u64 position) const {
    return (position + (u64{image} << 32)) * 0x9e3779b97f4a7c15 >> 40 & (slots_.size() - 1);
  }
  bool find_mapping(u64 address);
  const UnwindRule& fill(u64 position);
  const UnwindRule& insert(const Slot& slot);

  RuleStore& store_;
  u64 epoch_ = 0;
  const AddressSpace* space_ = nullptr;
  const Mapping no_mapping_;
  const Mapping* mapping_ = &no_mapping_;  // of the latest address
  std::vector<Slot> slots_;
  size_t used_ = 0;
  const UnwindRule not_code_;
  UnwindRule fileless_;
};

}  // namespace prof
