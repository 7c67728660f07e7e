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

SampleCounter::SampleCounter(const ReadingContext& context, const LoadOptions& options, ProfileTables& tables,
                             std::optional<TimeRange> sliced)
    : context_(context), options_(options), tables_(tables), sliced_(sliced) {}

void SampleCounter::add(const Batch& batch) {
  for (const Record record : Records(batch.records)) {
    if (record.type() != PERF_RECORD_SAMPLE) continue;
    if (!reader_.read(record, batch.position_of(record))) {
      ++malformed_;
    } else if (is_within(options_, sample_) && !reader_.gains().empty()) {
      take_sample(record);
    }
  }
  count_pending(batch);
  tables_.add_stacks(new_stacks_, stack_of_chain_, new_stacks_.size() > kMostWaitingStacks);
}

void SampleCounter::take_sample(Record record) {
  reader_.complete_chain();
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

void SampleCounter::count_pending(const Batch& batch) {
  for (Pending& pending : pending_) {
    if (!pending.chain) {
      const auto [number, added] = chains_.emplace(pending.chain_key);
      if (added) {
        reader_.read(pending.record, batch.position_of(pending.record));
        reader_.complete_chain();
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
}

u32 SampleCounter::find_setting(u32 event) {
  SampleReader::Task& task = reader_.task();
  if (!task.label) task.label = tables_.thread(task.pid, task.tid, task.state);
  const Setting setting{event, *task.label, options_.keep_cpu ? sample_.cpu : kNoCpu, find_slice(), sample_.cgroup};
  if (!settings_.empty() && settings_[last_setting_] == setting) return last_setting_;
  const auto [slot, added] = setting_numbers_.try_emplace(setting, settings_.size());
  if (added) settings_.push_back(setting);
  return last_setting_ = slot->second;
}

// The slices part where --time's percentages do.
u16 SampleCounter::find_slice() const {
  if (!sliced_ || sample_.time_ns <= sliced_->first_ns) return 0;
  if (sample_.time_ns >= sliced_->last_ns) return static_cast<u16>(options_.slices - 1);
  return static_cast<u16>(__uint128_t{sample_.time_ns - sliced_->first_ns} * options_.slices /
                          (sliced_->last_ns - sliced_->first_ns));
}

u32 SampleCounter::find_cgroup(const Setting& setting) {
  const std::string_view path = context_.model().cgroup_path(setting.cgroup_id);
  return tables_.cgroup(path.empty() ? context_.recording().events()[setting.event].cgroup : path);
}

u32 SampleCounter::add_chain() {
  const TaskState& task = reader_.task().state;
  const StackEnd end = reader_.frames(frames_);
  stack_.resize(frames_.size());
  for (size_t index = 0; index < frames_.size(); ++index) {
    stack_[index] = recent_locations_.get(frames_[index], task, [this](Place place) { return find_location(place); });
  }
  new_stacks_.add(stack_, end);
  return static_cast<u32>(stack_of_chain_.size() + new_stacks_.size() - 1);
}

LocationId SampleCounter::find_location(Place place) {
  const auto [id, added] = locations_.emplace(key_of_place(place));
  if (added) id = tables_.location(place);
  return id;
}

size_t SampleCounter::finish() {
  tables_.add_stacks(new_stacks_, stack_of_chain_, true);
  chains_ = {};
  locations_ = {};
  return counts_.size();
}

void SampleCounter::move_entries_to(std::span<Profile::Entry> entries) {
  std::vector<Profile::Entry> blanks;
  blanks.reserve(settings_.size());
  for (const Setting& setting : settings_)
    blanks.push_back({setting.event, setting.thread, find_cgroup(setting), setting.cpu, 0, setting.slice});
  auto entry = entries.begin();
  std::exchange(counts_, {}).for_each([&](Hash128 key, const Count& count) {
    const u64 both = key.high - 1;
    *entry = blanks[static_cast<u32>(both)];
    entry->stack = stack_of_chain_[both >> 32];
    entry->squared_periods = count.squared_periods;
    entry++->weight = {count.samples, count.period};
  });
}

}  // namespace prof
