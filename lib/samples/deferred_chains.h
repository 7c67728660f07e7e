// The user call chains that the kernel wrote after their samples, when the thread next returned to user space.
//
// They are gathered in a pass of their own, so that samples can then be read in any order and by many threads. Each
// costs 16 bytes, and its addresses are kept only if no other had the same.
#pragma once

#include "perfdata/recording.h"

namespace prof {

class DeferredChains {
 public:
  static constexpr size_t kMemoryLimit = size_t{1} << 30;

  // Reads nothing of a recording that has none. Chains past the limit are left out.
  explicit DeferredChains(const Recording& recording, size_t memory_limit = kMemoryLimit);

  // Innermost first, without context markers. Empty for one that never came.
  std::span<const u64> find(u32 tid, u64 cookie) const;
  std::optional<Notice> notice() const;

 private:
  struct Entry {
    u64 cookie = 0;
    u32 tid = 0;
    u32 start = 0;  // in `words_`, where its length comes before its addresses
  };
  static bool before(const Entry& a, const Entry& b);

  std::vector<Entry> entries_;  // by cookie, then thread
  std::vector<u64> words_;
  u64 left_out_ = 0;
};

}  // namespace prof
