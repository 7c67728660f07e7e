#include "samples/sample_counter.h"

namespace prof {
namespace {

// A thread goes on reading while another adds its stacks, until it has this many of its own.
constexpr size_t kMostWaitingStacks = 32768;

bool is_cheap_to_read_again(const Attr& attr) {
  return !(attr.sample_type & PERF_SAMPLE_STACK_USER) && !carries_counts(attr);
}

// Its high half is one more than the two numbers side by side.
Hash128 key_of_count(u32 chain, u32 setting) {
  const u64 both = u64{chain} << 32 | setting;
  return {spread_bits(both), both + 1};
}

}  // namespace

void SampleCounter::weigh(Record record) {
  if (reader_.gains().empty()) return;
  const Hash128 key = reader_.key_of_chain();
  std::optional<u32> chain;
  if (is_cheap_to_read_again(reader_.attr())) {
    chains_.prefetch(key);
  } else {
    const auto [number, added] = chains_.emplace(key);
    chain = added ? number = add_chain() : number;
  }
  for (const GroupCounts::Gain& gain : reader_.gains()) {
    pending_.push_back({record, key, chain, find_setting(gain.event), gain.count});
  }
}

void SampleCounter::end_batch(const Batch& batch) {
  for (Pending& pending : pending_) {
    if (!pending.chain) {
      const auto [number, added] = chains_.emplace(pending.chain_key);
      if (added) {
        read(pending.record, batch);
        number = add_chain();
      }
      pending.chain = number;
    }
    counts_.prefetch(key_of_count(*pending.chain, pending.setting));
  }
  for (const Pending& pending : pending_) {
    Count& count = counts_.emplace(key_of_count(*pending.chain, pending.setting)).first;
    ++count.samples;
    count.period += pending.period;
    count.squared_periods += static_cast<double>(pending.period) * static_cast<double>(pending.period);
  }
  pending_.clear();
  pass_.tables.add_stacks(new_stacks_, stack_of_chain_, new_stacks_.size() > kMostWaitingStacks);
}

u32 SampleCounter::find_setting(u32 event) {
  const Setting setting{event,
                        reader_.thread(),
                        pass_.options.keep_cpu ? sample_.cpu : kNoCpu,
                        event == reader_.event() ? detail_ : 0,
                        slice_at(pass_.tables.profile(), sample_.time_ns),
                        sample_.cgroup};
  if (last_setting_ && last_setting_->first == setting) return last_setting_->second;
  const auto [slot, added] = setting_numbers_.try_emplace(setting, blanks_.size());
  if (added) {
    const u32 cgroup = reader_.cgroup(sample_.cgroup, pass_.source.events[event].cgroup);
    blanks_.push_back({event, setting.thread, cgroup, setting.cpu, 0, setting.slice});
    blanks_.back().detail = setting.detail;
  }
  return last_setting_.emplace(*slot).second;
}

u32 SampleCounter::add_chain() {
  const SampleReader::Stack stack = reader_.locate_stack();
  new_stacks_.add(stack.locations, stack.end);
  see_new_chain(stack.frames);
  return static_cast<u32>(stack_of_chain_.size() + new_stacks_.size() - 1);
}

size_t SampleCounter::finish() {
  pass_.tables.add_stacks(new_stacks_, stack_of_chain_, true);
  chains_ = {};
  return counts_.size();
}

void SampleCounter::move_entries_to(std::span<Profile::Entry> entries) {
  auto entry = entries.begin();
  std::exchange(counts_, {}).for_each([&](Hash128 key, const Count& count) {
    const u64 both = key.high - 1;
    *entry = blanks_[static_cast<u32>(both)];
    entry->stack = stack_of_chain_[both >> 32];
    entry->squared_periods = count.squared_periods;
    entry++->weight = {count.samples, count.period};
  });
}

}  // namespace prof
