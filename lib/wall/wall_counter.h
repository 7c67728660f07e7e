// Sums spells and CPU samples into a Profile's entries, within the chosen times and CPUs.
//
// Switches say how long a thread ran, and samples where. A sample weighs its period or, if the thread ran for less than
// its samples stand for, an equal share of that. Running time that is left over gets no stack.
#pragma once

#include "samples/sample_visitor.h"
#include "wall/wait_causes.h"

namespace prof {

struct WallMoment;

class WallCounter {
 public:
  // `reader` labels the threads.
  WallCounter(const Pass& pass, SampleReader& reader, WaitCauses& causes, TimeRange window);

  // Empties `moments`, if there are any, and adds to them whatever is counted from now on.
  void keep_moments_in(std::vector<WallMoment>* moments);
  void add_spell(const Spell& spell);
  void add_sample(const LifeEvent& sample, u64 period_ns);
  // Some have the stack kNoWaitStack. Their details are causes.
  std::vector<Profile::Entry> finish();

 private:
  struct Key {
    u32 event = 0;
    u32 thread = 0;
    u32 cgroup = 0;
    u32 cpu = kNoCpu;
    StackId stack = kNoWaitStack;
    u16 slice = 0;
    ThreadState state = ThreadState::Running;
    u32 cause = 0;
    auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr)
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Key& of) {
      return Hash::combine(std::move(hash), of.event, of.thread, of.cgroup, of.cpu, of.stack, of.slice, of.state,
                           of.cause);
    }
  };

  u32 thread_at(u32 pid, u32 tid, u64 time_ns) { return reader_.thread(reader_.task_at(pid, tid, time_ns)); }
  bool takes_cpu(u32 cpu) const;
  u64 start_of_slice(u32 slice) const;

  std::vector<WallMoment>* moments_ = nullptr;
  const LoadOptions& options_;
  const Profile& profile_;
  SampleReader& reader_;
  WaitCauses& causes_;
  std::vector<TimeRange> times_;  // ascending, without overlaps
  absl::flat_hash_map<Key, Weight> weights_;
  absl::flat_hash_map<Key, u64> longest_ns_;  // of the waits for a futex that it counts
};

}  // namespace prof
