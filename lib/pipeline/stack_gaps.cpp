#include "pipeline/stack_gaps.h"

#include "base/file.h"
#include "base/units.h"
#include "runtimes/target_memory.h"

namespace prof {

void StackGaps::bridge(const Sample& sample, StackGap gap) {
  constexpr size_t kMostEachSecond = 100;
  constexpr u64 kPresentOrSwapped = u64{3} << 62;
  if (sample.time_ns >= forget_at_ns_) {
    tried_.clear();
    forget_at_ns_ = sample.time_ns + kNsPerSecond;
  }
  if (tried_.size() == kMostEachSecond || !tried_.emplace(sample.tid, gap.start).second) return;

  // Unlike process_vm_readv, `mem` does not wait for a userfaultfd's handler.
  const Result<Fd> pages = open_file(fmt::format("{}/{}/task/{}/pagemap", roots_.proc, sample.pid, sample.tid));
  const auto memory = open_target_memory(roots_, sample.tid);
  if (!pages || !memory) return;
  const u64 size = page_size();
  for (u64 page = gap.start / size; page * size < gap.start + gap.size; ++page) {
    std::array<u8, 8> word{};
    if (read_at(pages->get(), page * word.size(), word) != word.size()) return;
    // What has been swapped out stays there.
    if (load<u64>(word.data()) & kPresentOrSwapped) continue;
    if (!(*memory)->read(page * size, word)) return;
  }
}

}  // namespace prof
