#include "analysis/sample_counter.h"

#include "process/replay.h"

namespace prof {
namespace {

constexpr size_t kTaskSlots = 1024;

}  // namespace

SampleCounter::SampleCounter(const EventTable& events, const ProcessModel& model, const LoadOptions& options,
                             ProfileTables& tables, UnwindTables* unwind_tables)
    : events_(events), model_(model), options_(options), tables_(tables) {
  if (unwind_tables != nullptr) unwinder_.emplace(*unwind_tables);
}

void SampleCounter::add(const Batch& batch) {
  tasks_.resize(kTaskSlots);
  for (const Record record : Records(batch.records)) {
    if (record.type() != PERF_RECORD_SAMPLE) continue;
    const std::optional<size_t> event = events_.find(record);
    if (event && std::exchange(sample_event_, *event) != *event) sample_ = {};
    sample_.chain = {};
    if (!event || !parse_sample(events_[*event].attr, record, sample_)) {
      ++malformed_;
      continue;
    }
    const u64 position = batch.position + static_cast<u64>(record.bytes().data() - batch.records.data());
    const u64 when = moment_of(events_, sample_.time_ns, position);
    const Attr& attr = events_[*event].attr;
    unwound_end_.reset();
    if ((attr.sample_type & PERF_SAMPLE_STACK_USER) && unwinder_ && wanted()) {
      unwound_end_ = unwinder_->unwind(attr, sample_, find_task(when).state, chain_).end;
      sample_.chain = Words(chain_);
    }
    if (carries_counts(attr)) {
      for (const GroupCounts::Gain& gain : group_counts_.gains(attr, sample_)) {
        if (wanted()) count(gain.event, gain.count, when);
      }
    } else if (wanted()) {
      count(static_cast<u32>(*event), sample_.period, when);
    }
  }
}

bool SampleCounter::wanted() const {
  const auto& times = options_.times;
  const auto holds_sample = [&](const TimeRange& range) { return range.contains(sample_.time_ns); };
  return (times.empty() || std::any_of(times.begin(), times.end(), holds_sample)) &&
         (!options_.cpus ||
          std::binary_search(options_.cpus->begin(), options_.cpus->end(), static_cast<int>(sample_.cpu)));
}

void SampleCounter::count(u32 event, u64 period, u64 when) {
  const CachedTask& task = find_task(when);
  const u32 cpu = options_.keep_cpu ? sample_.cpu : kNoCpu;
  const std::array<u64, 5> context = {sample_.ip, sample_.cgroup, u64{event} << 32 | task.thread,
                                      u64{task.state.user->version} << 32 | task.state.kernel->version,
                                      u64{cpu} << 32 | sample_.cpu_mode()};
  const auto [slot, added] = entries_.try_emplace(hash128(sample_.chain.bytes(), hash64(bytes_of(context))));
  if (added) slot->second = {event, task.thread, find_cgroup(event), cpu, find_stack(events_[event].attr, task.state)};
  slot->second.weight += {1, period};
}

const SampleCounter::CachedTask& SampleCounter::find_task(u64 when) {
  CachedTask& task = tasks_[sample_.tid % kTaskSlots];
  if (task.tid != sample_.tid || task.pid != sample_.pid || !task.state.validity.contains(when)) {
    task = {sample_.pid, sample_.tid, 0, model_.at(sample_.pid, sample_.tid, when)};
    task.thread = tables_.thread(task.pid, task.tid, comm_of(task.state, task.tid));
  }
  return task;
}

u32 SampleCounter::find_cgroup(u32 event) {
  const auto [slot, added] = cgroups_.try_emplace({event, sample_.cgroup});
  if (added) {
    const std::string_view path = model_.cgroup_path(sample_.cgroup);
    slot->second = tables_.cgroup(path.empty() ? events_[event].cgroup : path);
  }
  return slot->second;
}

StackId SampleCounter::find_stack(const Attr& attr, const TaskState& task) {
  const StackEnd end = read_chain(attr, sample_, frames_);
  stack_.clear();
  for (const ChainFrame& frame : frames_) {
    stack_.push_back(locations_.get(frame, task, [&](Place place) { return tables_.location(place); }));
  }
  return tables_.stack(stack_, unwound_end_.value_or(end));
}

void SampleCounter::move_entries_to(std::vector<Profile::Entry>& entries) {
  entries.reserve(entries.size() + entries_.size());
  for (const auto& [key, entry] : std::exchange(entries_, {})) entries.push_back(entry);
}

}  // namespace prof
