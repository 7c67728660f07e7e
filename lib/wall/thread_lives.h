// Follows each thread from switch to switch, and cuts its life into spells that neither overlap nor leave a gap.
//
// A spell is in a state only if the records at both its ends agree on that and none can be missing in between.
// Otherwise it is Unknown.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "profile/profile.h"
#include "wall/switch_gaps.h"

namespace prof {

inline constexpr StackId kNoWaitStack = ~StackId{0};

// What one record says of a thread.
struct LifeEvent {
  enum class Kind : u8 {
    Sampled,  // on the CPU, at `stack`
    Leaving,  // about to switch out, at `stack`, and perhaps to wait for the lock `cause`
    Blocked,
    Preempted,
    Resumed,
    // The rest are for every event.
    Woken,           // on any CPU, by any thread
    Waking,          // about to be, by the waker `cause`, of which only kernel frames are known
    WakingByThread,  // the same, with the waker's whole stack
    AtLock,          // procfs showed it waiting for the lock `cause`
    Born,            // to the thread `parent`
    Renamed,
    Exec,
    Exited,
  };
  u64 time_ns = 0;
  u32 event = 0;
  u32 pid = 0;
  u32 tid = 0;
  u32 cpu = kNoCpu;
  u32 cgroup = 0;  // with a stack
  StackId stack = kNoWaitStack;
  u32 parent = 0;
  Kind kind = Kind::Sampled;
  u32 cause = 0;  // as WaitCauses numbers them
};

struct Spell {
  u32 event = 0;
  u32 pid = 0;
  u32 tid = 0;
  u32 cpu = kNoCpu;  // that it is on, or was on last
  u32 cgroup = 0;
  StackId stack = kNoWaitStack;              // of a wait
  ThreadState state = ThreadState::Unknown;  // Blocked, whatever the cause
  u64 from_ns = 0;
  u64 to_ns = 0;  // excluded
  u32 lock = 0;   // these two only while Blocked
  u32 waker = 0;
};

class ThreadLives {
 public:
  struct Event {
    bool of_cgroup = false;
    u64 silence_ns = ~u64{0};  // a thread that runs for this long is sure to be sampled
  };

  ThreadLives(std::vector<Event> events, SwitchGaps gaps, u64 start_ns, std::function<void(const Spell&)> take);

  // `take` gets each wait at the moment of its wake-up, which is before it has an end.
  void on_wake_up(std::function<void(const Spell&, u64 time_ns)> take) { take_wake_up_ = std::move(take); }

  // Before any record. `found` is what procfs showed at `seen_ns`: Blocked, or else Runnable.
  void add_present(const Spell& found, u64 seen_ns);
  // In the order of their times. Those before the start are passed over.
  void add(const LifeEvent& event);
  // `is_followed` says whether a thread is still in its event's cgroup.
  void finish(u64 end_ns, bool exits_lost, const std::function<bool(u32 event, u32 tid)>& is_followed);

 private:
  struct Life {
    Spell spell;  // the one under way, which lacks only its end
    StackId leaving_at = kNoWaitStack;
    std::optional<u64> seen_ns;  // until the first record of a thread that was there at the start
    u64 woken_ns = 0;            // the latest wake-up in this wait
    u32 leaving_for = 0;         // a lock
    u32 waking = 0;              // the waker of the wake-up that is under way
    bool waking_is_whole = false;
    bool unborn = false;  // it has yet to run, and may be one that is not followed
    bool exited = false;  // CPU-wide events see a little more of it
  };
  using Key = std::pair<u32, u32>;

  Life& find_or_start(u32 event, const LifeEvent& first);
  void close_spell(Life& life, u64 time_ns);
  void found_running(Life& life, const LifeEvent& event);
  void resume(Life& life, const LifeEvent& event);
  void occupy_cpu(u32 event, u32 cpu, u32 tid);
  void add_task_event(u32 event, const LifeEvent& task);
  void add_wait_event(Life& life, const LifeEvent& event);
  void take_over_process(u32 event, const LifeEvent& exec);

  const std::vector<Event> events_;
  const SwitchGaps gaps_;
  const u64 start_ns_;
  const std::function<void(const Spell&)> take_;
  std::function<void(const Spell&, u64)> take_wake_up_;
  absl::flat_hash_map<Key, Life> lives_;     // by event and tid
  absl::flat_hash_map<Key, u32> occupants_;  // by event and CPU
};

}  // namespace prof
