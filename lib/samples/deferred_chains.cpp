#include "samples/deferred_chains.h"

#include <absl/container/flat_hash_map.h>

#include "base/hash.h"
#include "base/units.h"

namespace prof {

bool DeferredChains::before(const Entry& a, const Entry& b) {
  return std::tie(a.cookie, a.tid) < std::tie(b.cookie, b.tid);
}

DeferredChains::DeferredChains(const Recording& recording, size_t memory_limit) {
  const auto counted = recording.survey().record_counts.find(kRecordDeferredChain);
  if (counted == recording.survey().record_counts.end()) return;
  entries_.reserve(std::min<u64>(counted->second, memory_limit / sizeof(Entry)));
  absl::flat_hash_map<Hash128, u32, Hash128::Hasher> starts;
  const auto add = [&](Record record) {
    Cursor in(record.body());
    const u64 cookie = in.u64();
    const Words chain = in.words(in.u64());
    if (in.overran()) return;
    const size_t used = entries_.size() * sizeof(Entry) + words_.size() * sizeof(u64) +
                        starts.capacity() * sizeof(decltype(starts)::value_type);
    if (used >= memory_limit) {
      ++left_out_;
      return;
    }
    const auto [slot, added] = starts.try_emplace(hash128(chain.bytes(), 0), static_cast<u32>(words_.size()));
    if (added) {
      words_.push_back(chain.size());
      for (size_t index = 0; index < chain.size(); ++index) words_.push_back(chain[index]);
    }
    entries_.push_back({cookie, recording.events().sample_id(record).tid, slot->second});
  };
  // Whoever reads the samples meets the same failure, and reports it.
  std::ignore = recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      if (record.type() == kRecordDeferredChain) add(record);
    }
    return true;
  });
  std::sort(entries_.begin(), entries_.end(), before);
}

std::span<const u64> DeferredChains::find(u32 tid, u64 cookie) const {
  // Without sample_id_all, a chain does not say whose it is.
  for (const u32 owner : {tid, kNoTask}) {
    const auto found = std::lower_bound(entries_.begin(), entries_.end(), Entry{cookie, owner}, before);
    if (found != entries_.end() && found->cookie == cookie && found->tid == owner) {
      return std::span(words_).subspan(found->start + 1, words_[found->start]);
    }
  }
  return {};
}

std::optional<Notice> DeferredChains::notice() const {
  if (left_out_ == 0) return std::nullopt;
  return Notice{fmt::format("{} did not fit in prof's memory limit for them, so the last stacks have no user frames",
                            count_of(left_out_, "deferred call chain")),
                "record for less time, or without deferring call chains"};
}

}  // namespace prof
