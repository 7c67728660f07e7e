// Takes out whatever is not the target's, before any other stage sees it: nothing of another process is stored, and
// none of its files is touched.
//
// A task target is followed through the side band's forks. A cgroup's samples say which cgroup they are from, but the
// side band's records do not. So a process becomes a member when procfs puts it in the cgroup at the start or at an
// exec, when a member forks it, or when its first sample from there arrives. It ceases to be one when procfs
// puts it elsewhere as it next forks, maps a file or takes a name.
#pragma once

#include <shared_mutex>

#include "pipeline/consumer.h"
#include "session/session.h"
#include "target/already_running.h"
#include "target/members.h"
#include "target/target_cgroups.h"

namespace prof {

class TargetFilter {
 public:
  // Whether the session's events see more than its target.
  static bool is_needed(const Session& session);

  // `session` must outlive it.
  TargetFilter(Session& session, const Roots& roots);

  // One for the side band, which must outlast the others. Its `next` is also used from their threads, under a lock.
  std::unique_ptr<RecordConsumer> make_stage(RingFamily family, std::unique_ptr<RecordConsumer> next);
  // Call it once, when the side band is on. Its stage must get no record before that.
  Residents begin();
  // Call it before the end of each round is written.
  Status finish_round();
  bool has_process(int pid);

 private:
  class SideBandStage;
  class SampleStage;

  // What is kept, in memory alone, of a process that may yet move into a target cgroup.
  struct Outsider {
    u64 born_ns = 0;
    u32 parent = 0;
    bool complete = false;  // `records` has all since its last exec, or since it was last stored
    bool stored = false;    // it has been inside, so its exit is of interest
    Buffer records;
    u64 gone_ns = 0;
  };

  Status take_side_band(Bytes records);
  Status pass_on(bool flush);
  bool take(Record record, u64 time_ns);
  bool take_task(const TaskRecord& task, u64 time_ns);
  void take_exec(u32 pid, u64 time_ns);
  void check_still_inside(u32 pid, u64 time_ns);
  void hold_back(u32 pid, Record record);
  void admit_sampled(u32 pid, u32 tid, u64 time_ns);
  void admit(u32 pid);
  bool admit_as_held(u32 pid);
  void replay(Record record, u64 since_ns);
  void admit_cgroup(u64 id);
  void find_missed_members();
  void forget_gone_outsiders(u64 now_ns);
  u64 now_ns() const;
  const RecordedEvent& side_band() const { return session_.opened.all().back(); }

  Session& session_;
  const Roots roots_;
  const bool everything_;  // an event is of the whole machine, and the filter only shares out samples

  // Sample stages judge under a shared lock. It also guards `next_`, since they admit processes from their own threads.
  std::shared_mutex mutex_;
  Members members_;
  std::optional<TargetCgroups> cgroups_;
  absl::flat_hash_map<u32, Outsider> outsiders_;
  absl::flat_hash_set<u32> checked_;   // against procfs, in this batch
  std::optional<u32> unlaunched_;      // the command, until its exec
  std::vector<int> running_at_start_;  // ascending
  bool records_lost_ = false;

  RecordConsumer* next_ = nullptr;
  Buffer kept_;
  u64 newest_ns_ = 0;
  u64 rounds_ = 0;
  u64 round_end_ns_ = 0;
  u64 horizon_ns_ = 0;  // no sample to come is older, and no record to be written may be
};

}  // namespace prof
