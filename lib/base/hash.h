// xxHash, for checksums and for keys too long to keep.
#pragma once

#include "base/types.h"

namespace prof {

// Wide enough to stand in for its input: a billion distinct inputs collide with a probability under 1e-20.
struct Hash128 {
  u64 low = 0;
  u64 high = 0;
  bool operator==(const Hash128&) const = default;

  struct Hasher {
    size_t operator()(const Hash128& hash) const { return hash.low; }
  };
};

u64 hash64(Bytes bytes, u64 seed = 0);  // XXH3, 64 bits
Hash128 hash128(Bytes bytes, u64 seed = 0);

}  // namespace prof
