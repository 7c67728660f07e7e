#include "probes/switch_log.h"

#include <vector>

#include "base/cursor.h"

namespace prof {
namespace {

constexpr size_t kMostSwitchLogs = 128;

struct LoggedSwitch {
  perf_event_header header;
  u64 time_ns;
};

u64 head_of_log(Bytes ring) {
  return __atomic_load_n(&reinterpret_cast<const perf_event_mmap_page*>(ring.data())->data_head, __ATOMIC_ACQUIRE);
}

// The ring is written backwards, so the newest record is at the head and the one before it follows.
LoggedSwitch logged_at(Bytes ring, u64 position) {
  const Bytes data = ring.last(ring.size() / 2);
  return load<LoggedSwitch>(&data[position % data.size() / sizeof(LoggedSwitch) * sizeof(LoggedSwitch)]);
}

}  // namespace

Result<SwitchLog> SwitchLog::open(Kernel& kernel, u32 tid, clockid_t clock) {
  Attr attr{.type = PERF_TYPE_SOFTWARE, .size = kStoredAttrSize, .config = PERF_COUNT_SW_DUMMY};
  attr.sample_type = PERF_SAMPLE_TIME;
  attr.exclude_kernel = attr.exclude_hv = attr.context_switch = attr.sample_id_all = attr.write_backward = 1;
  attr.use_clockid = 1;
  attr.clockid = clock;
  Fd event = PROF_TRY(kernel.open(attr, static_cast<int>(tid), -1, -1, PERF_FLAG_FD_CLOEXEC));
  MemoryMap ring = PROF_TRY(kernel.map(event.get(), 2 * page_size(), false, 0));
  return SwitchLog(std::move(event), std::move(ring));
}

u64 SwitchLog::newest_ns() const { return logged_at(ring_.bytes(), head_of_log(ring_.bytes())).time_ns; }

// A switch in is logged before the thread runs, so whoever has seen what it then did sees the record.
std::optional<LastRun> SwitchLog::last_run() const {
  const u64 head = head_of_log(ring_.bytes());
  const LoggedSwitch out = logged_at(ring_.bytes(), head);
  const LoggedSwitch in = logged_at(ring_.bytes(), head + sizeof out);
  const bool is_out = out.header.type == PERF_RECORD_SWITCH && (out.header.misc & PERF_RECORD_MISC_SWITCH_OUT);
  if (!is_out || head != head_of_log(ring_.bytes())) return std::nullopt;
  return LastRun{in.time_ns, out.time_ns, (out.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0};
}

std::shared_ptr<const SwitchLog> SwitchLogs::find(u32 tid, u64 now_ns) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(tid);
  if (found == entries_.end() || !found->second.log) return nullptr;
  found->second.used_ns = now_ns;
  return found->second.log;
}

// Events are opened and closed outside the lock, as a reader that waits for it lets its target run on.
void SwitchLogs::start(u32 tid, u64 now_ns) {
  std::unique_lock lock(mutex_);
  if (entries_.size() >= kMostSwitchLogs || !entries_.try_emplace(tid, Entry{nullptr, now_ns}).second) return;
  lock.unlock();
  Result<SwitchLog> opened = SwitchLog::open(kernel_, tid, clock_);
  if (!opened) return;
  auto log = std::make_shared<const SwitchLog>(std::move(*opened));
  lock.lock();
  entries_[tid] = {std::move(log), now_ns};
}

void SwitchLogs::stop(u32 tid) {
  std::unique_lock lock(mutex_);
  const auto stopped = entries_.extract(tid);
  lock.unlock();
}

void SwitchLogs::stop_unused(u64 since_ns) {
  std::vector<std::shared_ptr<const SwitchLog>> stopped;
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.used_ns < since_ns) stopped.push_back(entry.second.log);
    return entry.second.used_ns < since_ns;
  });
}

}  // namespace prof
