// The mappings of a process at one moment.
#pragma once

#include <memory>
#include <unordered_set>

#include "process/image.h"

namespace prof {

struct Mapping {
  u64 start = 0;
  u64 end = 0;
  u64 offset = 0;  // of `start`, in the image
  ImageId image = 0;
  bool jit = false;  // generated code, which after a fork is the child's own: see Memory::jit_image

  bool contains(u64 address) const { return address >= start && address < end; }
  u64 offset_of(u64 address) const { return address - start + offset; }
};

// Immutable, and a change shares all but a logarithmic part with the original. So a fork costs nothing, every
// earlier state stays at hand for the samples taken in it, and any thread may read one.
class AddressSpace {
 public:
  // `mapping` replaces whatever it overlaps.
  [[nodiscard]] AddressSpace with(const Mapping& mapping) const;
  const Mapping* find(u64 address) const;

  // Whether all that is mapped from `start` to `end`, if anything, is generated code.
  bool has_only_jit_in(u64 start, u64 end) const;
  size_t jit_mappings() const;
  // Joins neighbouring mappings of generated code across the smallest gaps, until at most `most` are left or only
  // other mappings part them.
  [[nodiscard]] AddressSpace with_jit_joined(size_t most) const;

  void add_images_to(std::unordered_set<ImageId>& images) const;
  // What the spaces share is visited once.
  static std::unordered_set<ImageId> images_of(std::span<const AddressSpace* const> spaces);
  bool empty() const { return !root_; }

  struct Node;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace prof
