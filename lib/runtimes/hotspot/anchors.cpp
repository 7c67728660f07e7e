#include "runtimes/hotspot/anchors.h"

#include "base/units.h"

namespace prof::hotspot {
namespace {

constexpr u32 kMostThreads = 1 << 15;

}  // namespace

Anchor Anchors::above(u64 sp) {
  if (monotonic_ns() > listed_ns_ + kNsPerSecond) list_threads();
  const auto thread = threads_.upper_bound(sp);
  if (thread == threads_.end()) return {};
  const auto field = [&](u32 offset) {
    return memory_.read<u64>(thread->second + layout_.thread_anchor + offset).value_or(0);
  };
  return {field(layout_.anchor_pc), field(layout_.anchor_sp), field(layout_.anchor_fp)};
}

void Anchors::list_threads() {
  const auto word = [&](u64 address) { return memory_.read<u64>(address).value_or(0); };
  const u64 list = word(layout_.thread_list), array = word(list + layout_.list_threads);
  const u32 count = std::min(memory_.read<u32>(list + layout_.list_length).value_or(0), kMostThreads);
  threads_.clear();
  for (u64 index = 0; index < count; ++index) {
    const u64 thread = word(array + index * 8);
    threads_[word(thread + layout_.thread_stack_end)] = thread;
  }
  listed_ns_ = monotonic_ns();
}

}  // namespace prof::hotspot
