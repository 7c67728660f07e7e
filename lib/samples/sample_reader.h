// Reads one sample at a time into what every consumer needs of it: its weights, its labelled thread, and its stack with
// the mark of how that ends. It knows no file, so the records may as well come from a ring.
#pragma once

#include "ibs/ibs_sample.h"
#include "process/frame_cache.h"
#include "profile/profile_tables.h"
#include "pt/trace_item.h"
#include "samples/deferred_chains.h"
#include "samples/group_counts.h"
#include "unwind/unwinder.h"

namespace prof {

// What it takes to make sense of samples. Only a stored recording has the three pointers.
struct SampleSource {
  const Metadata& metadata;
  const EventTable& events;
  const ProcessModel& model;
  const DeferredChains* deferred_chains = nullptr;
  const CounterHistory* counter_history = nullptr;
  UnwindTables* unwind_tables = nullptr;
  RuntimesOwnFrames own_frames = RuntimesOwnFrames::Hidden;
};

// One for each thread. What it gives is valid until the next read().
class SampleReader {
 public:
  struct Task {
    u32 pid = 0;
    u32 tid = 0;
    TaskState state{.validity = {0, 0}};
    std::optional<u32> label;  // kept while the rest stays the same; without tables, it is the caller's to set
  };
  struct Stack {
    std::span<const ChainFrame> frames;
    std::span<const LocationId> locations;
    StackEnd end = StackEnd::Unchecked;
  };

  // Threads, cgroups, locations and stacks get their ids from `tables`, which a caller that asks for none may omit.
  explicit SampleReader(const SampleSource& source, ProfileTables* tables = nullptr);

  // Whether one reader must be given all of the recording's samples, in order.
  static bool needs_order(const EventTable& events);

  // `position` is the record's own, as in Batch. False when it is malformed.
  bool read(Record record, u64 position);

  const Sample& sample() const { return sample_; }
  size_t event() const { return event_; }
  // IBS could not tell which instruction it had sampled. The sample is then at address 0, in no mode, with no chain.
  bool lacks_address() const { return lacks_address_; }
  const Attr& attr() const { return source_.events[event_].attr; }
  // The events that it counts for: its own, or each of its group that has gained something.
  std::span<const GroupCounts::Gain> gains() const { return gains_; }

  // Each is valid until the next call to any of them.
  Task& task() { return task_at(sample_.pid, sample_.tid, when_); }
  Task& task_of(const TraceItem& item) { return task_at(item.pid, item.tid, item.moment); }
  Task& task_at(u32 pid, u32 tid, u64 moment) {
    const bool same = task_ != nullptr && task_->tid == tid && task_->pid == pid;
    return same && task_->state.validity.contains(moment) ? *task_ : find_task(pid, tid, moment);
  }
  // Call it whenever the model may have changed.
  void forget_tasks();

  // Its frames as they are to be shown, if a runtime has put any into its chain; otherwise none.
  std::span<const ChainFrame> frames_with_source();
  // Leaves the sample without callers. Its address becomes the first that is shown, and a gap's frame stays.
  void drop_chain();
  // Makes `sample().chain` the whole chain, which may take unwinding.
  void complete_chain();
  // Equal for samples with the same frames at the same places.
  Hash128 key_of_chain();

  u32 thread() { return thread(task()); }
  u32 thread(Task& task) { return task.label ? *task.label : label(task); }
  // `otherwise` is the path for an id that no record names.
  u32 cgroup(u64 id, std::string_view otherwise = {});
  LocationId location(const ChainFrame& frame, const TaskState& task) {
    return recent_locations_.get(frame, task, [this](Place place) { return find_location(place); });
  }
  // It looks up each address, for a caller that remembers chains by their keys itself.
  Stack locate_stack();
  StackId stack();
  // Of frames that come without a sample.
  StackId stack(std::span<const ChainFrame> frames, StackEnd end, const TaskState& task);

 private:
  Task& find_task(u32 pid, u32 tid, u64 moment);
  u32 label(Task& task);
  void join_deferred_chain();
  LocationId find_location(Place place);
  std::span<const LocationId> locate(std::span<const ChainFrame> frames, const TaskState& task);

  const SampleSource source_;
  ProfileTables* const tables_;
  std::optional<Unwinder> unwinder_;
  GroupCounts group_counts_;
  std::vector<IbsSource> ibs_sources_;  // by event

  absl::flat_hash_map<u32, Task> tasks_;  // by tid
  Task* task_ = nullptr;                  // the last that was asked for
  absl::flat_hash_map<u64, u32> cgroups_;
  FrameCache<LocationId> recent_locations_;
  DigestTable<LocationId> locations_;
  DigestTable<StackId> stacks_;  // by the key of the chain

  Sample sample_;
  size_t event_ = 0;
  u64 when_ = 0;
  bool lacks_address_ = false;
  bool chain_complete_ = false;
  GroupCounts::Gain own_gain_;
  std::span<const GroupCounts::Gain> gains_;
  std::vector<u64> joined_;
  std::vector<u64> chain_;
  std::optional<StackEnd> known_end_;
  std::vector<ChainFrame> frames_;
  std::vector<LocationId> stack_;
};

}  // namespace prof
