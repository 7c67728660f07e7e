#include "analysis/sample_counter.h"

namespace prof {

SampleCounter::SampleCounter(const ReadingContext& context, const LoadOptions& options, ProfileTables& tables)
    : context_(context), options_(options), tables_(tables) {}

void SampleCounter::add(const Batch& batch) {
  for (const Record record : Records(batch.records)) {
    if (record.type() != PERF_RECORD_SAMPLE) continue;
    if (!reader_.read(record, batch.position_of(record))) {
      ++malformed_;
    } else if (is_within(options_, sample_)) {
      reader_.complete_chain();
      for (const GroupCounts::Gain& gain : reader_.gains()) count(gain.event, gain.count);
    }
  }
}

void SampleCounter::count(u32 event, u64 period) {
  SampleReader::Task& task = reader_.task();
  if (!task.label) task.label = tables_.thread(task.pid, task.tid, comm_of(task.state, task.tid));
  const u32 cpu = options_.keep_cpu ? sample_.cpu : kNoCpu;
  const std::array<u64, 5> context = {sample_.ip, sample_.cgroup, u64{event} << 32 | *task.label,
                                      u64{task.state.user->version} << 32 | task.state.kernel->version,
                                      u64{cpu} << 32 | sample_.cpu_mode()};
  const auto [slot, added] = entries_.try_emplace(hash128(sample_.chain.bytes(), hash64(bytes_of(context))));
  if (added) slot->second = {event, *task.label, find_cgroup(event), cpu, find_stack(task.state)};
  slot->second.weight += {1, period};
}

u32 SampleCounter::find_cgroup(u32 event) {
  const auto [slot, added] = cgroups_.try_emplace({event, sample_.cgroup});
  if (added) {
    const std::string_view path = context_.model().cgroup_path(sample_.cgroup);
    slot->second = tables_.cgroup(path.empty() ? context_.recording().events()[event].cgroup : path);
  }
  return slot->second;
}

StackId SampleCounter::find_stack(const TaskState& task) {
  const StackEnd end = reader_.frames(frames_);
  stack_.clear();
  for (const ChainFrame& frame : frames_) {
    stack_.push_back(locations_.get(frame, task, [&](Place place) { return tables_.location(place); }));
  }
  return tables_.stack(stack_, end);
}

void SampleCounter::move_entries_to(std::vector<Profile::Entry>& entries) {
  entries.reserve(entries.size() + entries_.size());
  for (const auto& [key, entry] : std::exchange(entries_, {})) entries.push_back(entry);
}

}  // namespace prof
