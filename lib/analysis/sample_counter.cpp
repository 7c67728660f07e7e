#include "analysis/sample_counter.h"

namespace prof {
namespace {

// A thread goes on reading while another adds its stacks, until it has this many of its own.
constexpr size_t kMostWaitingStacks = 32768;

bool is_cheap_to_read_again(const Attr& attr) {
  return !(attr.sample_type & PERF_SAMPLE_STACK_USER) && !carries_counts(attr);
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
    } else if (is_within(options_, sample_)) {
      reader_.complete_chain();
      for (const GroupCounts::Gain& gain : reader_.gains()) {
        if (is_cheap_to_read_again(reader_.attr())) {
          postponed_.push_back({key_of(gain.event), gain.count, record});
        } else if (count(key_of(gain.event), gain.count)) {
          add_entry(gain.event);
        }
      }
    }
  }
  count_postponed(batch);
  name_new_stacks(new_stacks_.size() > kMostWaitingStacks);
}

void SampleCounter::count_postponed(const Batch& batch) {
  for (size_t index = 0; index < postponed_.size(); ++index) {
    if (const size_t ahead = index + counts_.kLead; ahead < postponed_.size()) counts_.prefetch(postponed_[ahead].key);
    const auto& [key, period, record] = postponed_[index];
    if (!count(key, period)) continue;
    reader_.read(record, batch.position_of(record));
    reader_.complete_chain();
    add_entry(static_cast<u32>(reader_.event()));
  }
  postponed_.clear();
}

// XXH3 is much slower on a long input that has a seed, so the chain and the rest are hashed apart.
Hash128 SampleCounter::key_of(u32 event) {
  const TaskState& task = reader_.task().state;
  const std::array<u64, 5> context = {
      sample_.ip, sample_.cgroup, u64{event} << 32 | find_thread(),
      u64{task.user->version} << 32 | task.kernel->version,
      u64{options_.keep_cpu ? sample_.cpu : kNoCpu} << 32 | u64{find_slice()} << 16 | sample_.cpu_mode()};
  const Hash128 of_context = hash128(bytes_of(context), 1);
  const Hash128 of_chain = hash128(sample_.chain.bytes());
  return {of_context.low ^ of_chain.low, of_context.high ^ of_chain.high};
}

bool SampleCounter::count(Hash128 key, u64 period) {
  const auto [count, added] = counts_.emplace(key);
  if (added) count.entry = static_cast<u32>(entries_.size());
  count.period += period;
  if (++count.samples == ~u32{0}) entries_[count.entry].weight.samples += std::exchange(count.samples, 0);
  return added;
}

void SampleCounter::add_entry(u32 event) {
  reserve_in_huge_pages(entries_, entries_.size() + 1);
  entries_.push_back({event, find_thread(), find_cgroup(event), options_.keep_cpu ? sample_.cpu : kNoCpu});
  entries_.back().slice = find_slice();
  const TaskState& task = reader_.task().state;
  const StackEnd end = reader_.frames(frames_);
  stack_.resize(frames_.size());
  for (size_t index = 0; index < frames_.size(); ++index) {
    stack_[index] = recent_locations_.get(frames_[index], task, [this](Place place) { return find_location(place); });
  }
  new_stacks_.add(stack_, end);
}

// The slices part where --time's percentages do.
u16 SampleCounter::find_slice() const {
  if (!sliced_ || sample_.time_ns <= sliced_->first_ns) return 0;
  if (sample_.time_ns >= sliced_->last_ns) return static_cast<u16>(options_.slices - 1);
  return static_cast<u16>(__uint128_t{sample_.time_ns - sliced_->first_ns} * options_.slices /
                          (sliced_->last_ns - sliced_->first_ns));
}

u32 SampleCounter::find_thread() {
  SampleReader::Task& task = reader_.task();
  if (!task.label) task.label = tables_.thread(task.pid, task.tid, comm_of(task.state, task.tid));
  return *task.label;
}

u32 SampleCounter::find_cgroup(u32 event) {
  const auto [slot, added] = cgroups_.try_emplace({event, sample_.cgroup});
  if (added) {
    const std::string_view path = context_.model().cgroup_path(sample_.cgroup);
    slot->second = tables_.cgroup(path.empty() ? context_.recording().events()[event].cgroup : path);
  }
  return slot->second;
}

LocationId SampleCounter::find_location(Place place) {
  const auto [id, added] = locations_.emplace(key_of_place(place));
  if (added) id = tables_.location(place);
  return id;
}

void SampleCounter::name_new_stacks(bool wait) {
  tables_.add_stacks(new_stacks_, std::span(entries_).last(new_stacks_.size()), wait);
}

std::vector<Profile::Entry> SampleCounter::take_entries() {
  name_new_stacks(true);
  std::exchange(counts_, {}).for_each([this](const Count& count) {
    entries_[count.entry].weight += {count.samples, count.period};
  });
  return std::move(entries_);
}

}  // namespace prof
