// Room for tables of many megabytes that are read at random. With small pages, page faults and TLB misses take most of
// such a table's time, above all in a virtual machine.
#pragma once

#include <sys/mman.h>

#include <vector>

#include "base/types.h"

namespace prof {

// As reserve(), but at least doubling.
template <typename T>
void reserve_in_huge_pages(std::vector<T>& items, size_t count) {
  constexpr uintptr_t kHugePage = 2 << 20;
  if (count <= items.capacity()) return;
  std::vector<T> larger;
  larger.reserve(std::max(count, 2 * items.capacity()));
  const auto start = reinterpret_cast<uintptr_t>(larger.data());
  const uintptr_t first = round_up(start, kHugePage);
  const uintptr_t end = (start + larger.capacity() * sizeof(T)) / kHugePage * kHugePage;
  if (first < end) ::madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
  larger.assign(items.begin(), items.end());
  items = std::move(larger);
}

}  // namespace prof
