#include "wall/thread_lives.h"

namespace prof {
namespace {

// The idle task and those outside the recorder's PID namespace are 0, and one that has been reaped is -1.
bool is_one_thread(u32 tid) { return tid != 0 && tid != kNoTask; }

void enter_state(Spell& spell, ThreadState state, StackId stack = kNoWaitStack) {
  spell.state = state;
  spell.stack = stack;
  spell.lock = spell.waker = 0;
}

}  // namespace

ThreadLives::ThreadLives(std::vector<Event> events, SwitchGaps gaps, u64 start_ns,
                         std::function<void(const Spell&)> take)
    : events_(std::move(events)), gaps_(std::move(gaps)), start_ns_(start_ns), take_(std::move(take)) {}

void ThreadLives::add_present(const Spell& found, u64 seen_ns) {
  Life& life = lives_[{found.event, found.tid}] = {.spell = found, .seen_ns = seen_ns};
  life.spell.from_ns = start_ns_;
}

ThreadLives::Life& ThreadLives::find_or_start(u32 event, const LifeEvent& first) {
  const auto [found, added] = lives_.try_emplace({event, first.tid});
  if (added) found->second.spell = {.event = event, .pid = first.pid, .tid = first.tid, .from_ns = first.time_ns};
  return found->second;
}

// A thread on a CPU can leave only by a record of that CPU, but one that waits can resume on any.
void ThreadLives::close_spell(Life& life, u64 time_ns) {
  Spell& spell = life.spell;
  // A cgroup's event misses the runs of a thread that is away, so only the last wake-up is sure to have led to this.
  const u64 woken_ns = std::exchange(life.woken_ns, 0);
  if (spell.state == ThreadState::Blocked && woken_ns != 0 && woken_ns < time_ns) {
    close_spell(life, woken_ns);
    if (spell.state == ThreadState::Blocked) spell.state = ThreadState::Runnable;
  }
  if (time_ns <= spell.from_ns) return;
  const bool running = spell.state == ThreadState::Running && !life.seen_ns;
  spell.to_ns = spell.state == ThreadState::Unknown
                    ? time_ns
                    : gaps_.whole_until(running ? spell.cpu : kNoCpu, spell.from_ns, time_ns);
  if (spell.to_ns < time_ns) spell.waker = 0;
  if (spell.to_ns > spell.from_ns) take_(spell);
  if (spell.to_ns < time_ns) {
    enter_state(spell, ThreadState::Unknown);
    spell.from_ns = std::exchange(spell.to_ns, time_ns);
    take_(spell);
  }
  spell.from_ns = time_ns;
}

void ThreadLives::found_running(Life& life, const LifeEvent& event) {
  Spell& spell = life.spell;
  if (life.seen_ns) {
    enter_state(spell, ThreadState::Running);
    spell.cpu = event.cpu;
  }
  if (spell.state != ThreadState::Running || spell.cpu != event.cpu) {
    enter_state(spell, ThreadState::Unknown);
    life.leaving_at = kNoWaitStack;
  }
  if (event.stack != kNoWaitStack) spell.cgroup = event.cgroup;
  close_spell(life, event.time_ns);
  if (spell.state != ThreadState::Running) life.leaving_at = kNoWaitStack;
  enter_state(spell, ThreadState::Running);
  spell.cpu = event.cpu;
  life.seen_ns.reset();
  life.unborn = false;
}

void ThreadLives::resume(Life& life, const LifeEvent& event) {
  // If procfs was read after this, it showed a later wait.
  if (life.spell.state == ThreadState::Running || life.seen_ns > event.time_ns)
    enter_state(life.spell, ThreadState::Unknown);
  close_spell(life, event.time_ns);
  enter_state(life.spell, ThreadState::Running);
  life.spell.cpu = event.cpu;
  life = {.spell = life.spell, .exited = life.exited};
}

// One that seems to be still there left without a record.
void ThreadLives::occupy_cpu(u32 event, u32 cpu, u32 tid) {
  const u32 before = std::exchange(occupants_[{event, cpu}], tid);
  const auto other = before == tid ? lives_.end() : lives_.find({event, before});
  if (other == lives_.end()) return;
  Spell& spell = other->second.spell;
  if (spell.state == ThreadState::Running && spell.cpu == cpu) enter_state(spell, ThreadState::Unknown);
}

void ThreadLives::add(const LifeEvent& event) {
  using enum LifeEvent::Kind;
  if (event.time_ns < start_ns_) return;
  if (event.kind >= Woken) {
    for (u32 index = 0; index < events_.size() && is_one_thread(event.tid); ++index) add_task_event(index, event);
    return;
  }
  occupy_cpu(event.event, event.cpu, event.tid);
  if (!is_one_thread(event.tid)) return;
  Life& life = find_or_start(event.event, event);
  if (event.kind == Resumed) return resume(life, event);
  found_running(life, event);
  if (event.kind == Leaving) {
    life.leaving_at = event.stack;
    life.leaving_for = event.cause;
  }
  if (event.kind == Blocked || event.kind == Preempted) {
    enter_state(life.spell, event.kind == Blocked ? ThreadState::Blocked : ThreadState::Runnable,
                std::exchange(life.leaving_at, kNoWaitStack));
    if (life.spell.stack != kNoWaitStack) life.spell.lock = life.leaving_for;
  }
}

void ThreadLives::add_wait_event(Life& life, const LifeEvent& event) {
  using enum LifeEvent::Kind;
  const bool waits = life.spell.state == ThreadState::Blocked;
  if (event.kind == AtLock) {
    if (waits && life.seen_ns) life.spell.lock = event.cause;
  } else if (event.kind != Woken) {
    // One wake-up has up to three samples, in any order.
    if (life.waking_is_whole) return;
    life.waking = event.cause;
    life.waking_is_whole = event.kind == WakingByThread;
  } else {
    const u32 waker = std::exchange(life.waking, 0);
    life.waking_is_whole = false;
    // If procfs was read after this, it showed a later wait.
    if (!waits || life.seen_ns >= event.time_ns) return;
    life.woken_ns = event.time_ns;
    life.spell.waker = waker;
    if (take_wake_up_) take_wake_up_(life.spell, event.time_ns);
  }
}

// Task records come from the whole machine, so a cgroup's event takes only those of threads that it knows.
void ThreadLives::add_task_event(u32 event, const LifeEvent& task) {
  using enum LifeEvent::Kind;
  const auto known = lives_.find({event, task.kind == Born ? task.parent : task.tid});
  const bool is_known = known != lives_.end();
  if (task.kind < Born) {
    if (is_known) add_wait_event(known->second, task);
    return;
  }
  if (task.kind == Born) {
    const Spell born{event,
                     task.pid,
                     task.tid,
                     kNoCpu,
                     is_known ? known->second.spell.cgroup : 0,
                     kNoWaitStack,
                     ThreadState::Runnable,
                     task.time_ns};
    if (is_known || !events_[event].of_cgroup) {
      lives_[{event, task.tid}] = {.spell = born, .unborn = true};
    } else {
      lives_.erase({event, task.tid});
    }
    return;
  }
  if (!is_known && (task.kind != Exec || events_[event].of_cgroup)) return;
  if (task.kind == Exec && is_known && known->second.exited) take_over_process(event, task);
  Life& life = find_or_start(event, task);
  found_running(life, task);
  life.exited |= task.kind == Exited;
}

// A thread that calls exec takes the id of its process's first thread, which has exited by then.
void ThreadLives::take_over_process(u32 event, const LifeEvent& exec) {
  for (auto& [key, life] : lives_) {
    if (key.first != event || life.spell.pid != exec.pid) continue;
    life.exited = true;
  }
  lives_.erase({event, exec.tid});
}

void ThreadLives::finish(u64 end_ns, bool exits_lost, const std::function<bool(u32 event, u32 tid)>& is_followed) {
  for (auto& [key, life] : lives_) {
    Spell& spell = life.spell;
    if (life.exited || life.unborn || end_ns <= spell.from_ns) continue;
    // Without samples, a thread that procfs called runnable got no CPU, and one that was running may have exited.
    const bool would_be_sampled = end_ns - spell.from_ns > events_[spell.event].silence_ns;
    const bool in_doubt = spell.state == ThreadState::Running
                              ? exits_lost
                              : life.seen_ns && spell.state == ThreadState::Runnable && !would_be_sampled;
    if (in_doubt || !is_followed(spell.event, spell.tid)) enter_state(spell, ThreadState::Unknown);
    close_spell(life, end_ns);
  }
}

}  // namespace prof
