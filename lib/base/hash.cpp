#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace prof {

u64 hash64(Bytes bytes, u64 seed) { return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

Hash128 hash128(Bytes bytes, u64 seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.low64, hash.high64};
}

}  // namespace prof
