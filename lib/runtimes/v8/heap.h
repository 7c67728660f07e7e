// Reads the objects of V8's heap. A pointer to one is its address plus 1, and may be out of date.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtimes/target_memory.h"
#include "runtimes/v8/layout.h"

namespace prof::v8 {

inline constexpr u64 kWeakBit = 2;  // of a pointer that does not keep its object alive

inline bool is_object(u64 word) { return (word & 7) == 1 && word >> 16 != 0 && word >> 56 == 0; }
inline bool is_small_integer(u64 word) { return static_cast<u32>(word) == 0; }
inline i32 small_integer(u64 word) { return static_cast<i32>(word >> 32); }

// A read costs much the same whatever its size, so the beginning of an object is read at once, and serves until
// forget(). No object is served from a neighbour's read, which may be from before it came there. One thread at a time
// may use it.
class Heap {
 public:
  static constexpr u32 kNoType = ~u32{0};

  // Where a string's characters are.
  struct Characters {
    u64 address = 0;
    u32 count = 0;
    u32 width = 1;
  };

  Heap(const Layout& its_layout, const TargetMemory& its_memory) : layout(its_layout), memory(its_memory) {}

  // 0 if it cannot be read.
  u64 field(u64 object, u64 offset);
  // The object's next field is read afresh, as it must be to show that the object has stayed in place.
  void forget(u64 object) { heads_.erase(object); }
  void forget();
  // kNoType for what is no object, or has been moved.
  u32 type_of(u64 object);
  u32 type_of_map(u64 map);
  // The contents of an array of bytes. Empty if there are more than `most`.
  std::optional<Buffer> bytes_of(u64 array, size_t most, u64 data = kArrayData);
  u64 element(u64 array, u64 index);

  bool is_string(u64 object) { return type_of(object) < 0x80; }
  // Empty unless they are in one piece.
  std::optional<Characters> characters_of(u64 string);
  // In UTF-8, and cut if it is very long. Empty for what is no string.
  std::optional<std::string> text_of(u64 string);
  std::optional<std::string> text_of(Characters characters);

  const Layout& layout;
  const TargetMemory& memory;

 private:
  static constexpr size_t kHeadBytes = 512, kMostHeads = 64;

  struct Head {
    size_t size = 0;
    std::array<u8, kHeadBytes> bytes;
  };

  bool read(u64 object, u64 offset, std::span<u8> into);
  bool append_units(Characters characters, std::u16string& units, u64 string = 0);
  bool append_units(u64 string, std::u16string& units, int& pieces_left);

  absl::flat_hash_map<u64, u32> types_;     // by map
  absl::flat_hash_map<u64, size_t> heads_;  // by object, an index of `slots_`
  std::vector<Head> slots_{kMostHeads};
  size_t used_slots_ = 0;
};

}  // namespace prof::v8
