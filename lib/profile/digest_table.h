// A table whose keys are hashes already. Unlike a general map it knows the one cache line that a key will need, so a
// caller with many keys can fetch ahead.
#pragma once

#include <utility>

#include "base/hash.h"
#include "base/huge_pages.h"

namespace prof {

// For the low half of a key that is not a hash. No two values give the same.
inline u64 spread_bits(u64 value) {
  constexpr u64 kOdd = 0x9e3779b97f4a7c15;
  value = (value ^ value >> 32) * kOdd;
  return value ^ value >> 32;
}

template <typename Value>
class DigestTable {
 public:
  struct alignas(32) Slot {
    Hash128 key;  // all zeros while the slot is free
    Value value{};
  };
  // How many keys ahead to fetch.
  static constexpr size_t kLead = 12;

  size_t size() const { return used_; }
  void prefetch(Hash128 key) const { __builtin_prefetch(&slots_[key.low & (slots_.size() - 1)]); }

  // The value, valid until the next call, and whether it is new.
  std::pair<Value&, bool> emplace(Hash128 key) {
    Slot* slot = &find(key);
    if (slot->key == key) return {slot->value, false};
    if (++used_ * 4 > slots_.size() * 3) {
      grow();
      slot = &find(key);
    }
    slot->key = key;
    return {slot->value, true};
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_) {
      if (slot.key != Hash128()) visit(slot.key, slot.value);
    }
  }

 private:
  Slot& find(Hash128 key) {
    size_t index = key.low & (slots_.size() - 1);
    while (slots_[index].key != key && slots_[index].key != Hash128()) index = (index + 1) & (slots_.size() - 1);
    return slots_[index];
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, {});
    reserve_in_huge_pages(slots_, 2 * old.size());
    slots_.resize(2 * old.size());
    for (const Slot& slot : old) {
      if (slot.key != Hash128()) find(slot.key) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(256);
  size_t used_ = 0;
};

}  // namespace prof
