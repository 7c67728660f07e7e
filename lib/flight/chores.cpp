#include "flight/chores.h"

#include "base/units.h"

namespace prof {
namespace {

constexpr u64 kSweepIntervalNs = 5 * kNsPerSecond;

}  // namespace

Result<std::unique_ptr<Chores>> Chores::start(MemoryWatch& memory, Tracker& tracker) try {
  return std::unique_ptr<Chores>(new Chores(memory, tracker));
} catch (const std::system_error& error) {
  return fail_errno(error.code().value(), "cannot start the recorder's threads");
}

Chores::Chores(MemoryWatch& memory, Tracker& tracker)
    : memory_(memory), tracker_(tracker), thread_([this](const std::stop_token& stop) { work(stop); }) {}

MemoryState Chores::memory_snapshot() {
  const std::lock_guard lock(memory_mutex_);
  return memory_.snapshot();
}

void Chores::work(const std::stop_token& stop) {
  for (u64 sweep_at_ns = monotonic_ns() + kSweepIntervalNs; !stop.stop_requested();) {
    if (monotonic_ns() >= sweep_at_ns) {
      const std::lock_guard lock(sweep_mutex_);
      tracker_.sweep();
      sweep_at_ns = monotonic_ns() + kSweepIntervalNs;
    }
    std::unique_lock lock(memory_mutex_);
    memory_.update();
    const u64 due_ns = std::min(sweep_at_ns, memory_.next_update_ns());
    const std::chrono::nanoseconds rest(due_ns - std::min(due_ns, monotonic_ns()));
    stopping_.wait_for(lock, stop, rest, [] { return false; });
  }
}

}  // namespace prof
