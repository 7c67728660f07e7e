#include "wall/wait_causes.h"

#include "process/variable_place.h"

namespace prof {
namespace {

// This bounds the work for one wait. What a wait has before that many changes of holder goes to its own waker.
constexpr size_t kLockTurnsKept = 64;

}  // namespace

u32 WaitCauses::lock_of_sample(SampleReader& reader, StackId stack) {
  const Sample& sample = reader.sample();
  if (!(reader.attr().sample_type & PERF_SAMPLE_ADDR) || sample.address == 0) return 0;
  const TaskState& task = reader.task().state;
  const auto [found, added] = locks_by_stack_.try_emplace({sample.pid, task.user->born, sample.address, stack});
  if (!added) return found->second;
  read_chain(reader.attr(), sample, frames_, RuntimesOwnFrames::Shown);
  return found->second = lock_at(sample.pid, sample.address, frames_, task);
}

u32 WaitCauses::lock_at(u32 pid, u64 address, std::span<const ChainFrame> frames, const TaskState& task) {
  const ImageTable& images = pass_.source.model.images();
  std::string_view name;
  if (const std::optional<VariablePlace> place = place_of_variable(address, frames, task, images)) {
    const auto names = notes_.names.find(identity_of(images[place->code.image]));
    if (names != notes_.names.end() && names->second.contains(place->key())) name = names->second.at(place->key());
  }
  u32& id = locks_[{pid, task.user->born, address}];
  // A stack that is cut may not lead to the name. Another name means that the process now runs another program.
  const std::string& known = tables_.locks[id].name;
  if (id == 0 || (!name.empty() && !known.empty() && name != known)) {
    id = static_cast<u32>(tables_.locks.size());
    tables_.locks.push_back({pid, task.user->born, address});
  }
  if (!name.empty()) tables_.locks[id].name = name;
  return id;
}

u32 WaitCauses::waker_of_sample(SampleReader& reader) {
  using enum Waker::Kind;
  const Sample& sample = reader.sample();
  const Waker::Kind kind = hit_in_interrupt(sample.raw)               ? Interrupt
                           : sample.tid == kNoTask || sample.tid == 0 ? Outsider
                                                                      : Thread;
  const u32 thread = kind == Thread ? reader.thread() : 0;
  const StackId stack = reader.stack();
  const auto [known, is_new] = wakers_by_thread_.try_emplace({kind, thread, stack});
  if (!is_new) return known->second;
  const std::string comm = kind == Thread ? pass_.tables.profile().threads[thread].comm : "";
  const auto [found, added] = wakers_.try_emplace({kind, comm, stack}, static_cast<u32>(tables_.wakers.size()));
  if (added) tables_.wakers.push_back({kind, comm, stack});
  return known->second = found->second;
}

void WaitCauses::note_wake_up(const Spell& wait, u64 time_ns) {
  if (wait.lock == 0 || wait.waker == 0 || tables_.wakers[wait.waker].kind == Waker::Kind::Interrupt) return;
  std::vector<Turn>& turns = turns_[wait.lock];
  if (!turns.empty() && turns.back().holder == wait.waker) turns.pop_back();
  if (turns.size() == 2 * kLockTurnsKept) {
    turns.erase(turns.begin(), turns.begin() + kLockTurnsKept);
    turns.front().holder = 0;
  }
  turns.push_back({time_ns, wait.waker});
}

WaitCauses::Part WaitCauses::part_of(const Spell& spell, u64 from_ns) {
  if (spell.state != ThreadState::Blocked || (spell.lock == 0 && spell.waker == 0)) return {};
  Turn turn{~u64{0}};
  if (const auto turns = turns_.find(spell.lock); turns != turns_.end()) {
    const auto found = std::ranges::upper_bound(turns->second, from_ns, {}, &Turn::until_ns);
    if (found != turns->second.end()) turn = *found;
  }
  const auto [found, added] =
      causes_.try_emplace({spell.lock, spell.waker, turn.holder}, static_cast<u32>(tables_.causes.size()));
  if (added) tables_.causes.push_back({spell.lock, spell.waker, turn.holder});
  return {found->second, turn.until_ns};
}

}  // namespace prof
