#include "probes/stillness.h"

#include <unistd.h>

#include <charconv>

#include "base/file.h"

namespace prof {
namespace {

// Counted from the bracket that ends the thread's name.
constexpr size_t kStatParentField = 2;
constexpr size_t kStatFlagsField = 7;
constexpr size_t kStatProcessorField = 37;
constexpr u64 kHasNotExecedFlag = 0x40;  // PF_FORKNOEXEC
constexpr u64 kLongestExitNs = 150'000;
// Thread ids are used again.
constexpr u64 kOwnTidLifeNs = 2 * kNsPerSecond;

std::string_view read_afresh(const Fd& file, std::span<char> room) {
  return {room.data(), static_cast<size_t>(std::max<ssize_t>(::pread(file.get(), room.data(), room.size(), 0), 0))};
}

std::optional<u64> number_after_spaces(std::string_view text, size_t spaces) {
  for (; spaces != 0; --spaces) {
    const size_t space = text.find(' ');
    if (space == std::string_view::npos) return std::nullopt;
    text.remove_prefix(space + 1);
  }
  u64 number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

Fd open_if_there(const std::string& path) { return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

}  // namespace

Stillness judge_stillness(const StillnessEvidence& evidence) {
  if (!evidence.has_log) return evidence.has_held_cpu ? Stillness::IfStillQueuedHere : Stillness::No;
  const std::optional<LastRun>& run = evidence.last_run;
  if (!run || run->from_ns > evidence.sample_ns || run->until_ns < evidence.sample_ns) return Stillness::No;
  // Without its beginning, the run may be a later one.
  if (run->from_ns == 0) return evidence.has_held_cpu ? Stillness::IfStillQueuedHere : Stillness::No;
  if (evidence.has_held_cpu || evidence.is_of_switch) return Stillness::Yes;
  const bool left_at_once = run->preempted && run->until_ns - evidence.sample_ns <= evidence.longest_exit_ns;
  return left_at_once ? Stillness::IfStackIsUnchanged : Stillness::No;
}

u64 ExitTimes::plausible_ns() const { return std::min(4 * usual_ns_, kLongestExitNs); }

void ExitTimes::learn(const StillnessEvidence& evidence) {
  const std::optional<LastRun>& run = evidence.last_run;
  const bool is_sampled_run = run && run->from_ns <= evidence.sample_ns;
  const u64 exit_ns = is_sampled_run ? run->until_ns - evidence.sample_ns : ~u64{0};
  const bool ran_on = !evidence.has_held_cpu && exit_ns > plausible_ns();
  run_on_share_ += ((ran_on ? 1 : 0) - run_on_share_) / 64;
  if (evidence.has_held_cpu && is_sampled_run) usual_ns_ = (15 * usual_ns_ + std::min(exit_ns, kLongestExitNs)) / 16;
}

SchedulerView::SchedulerView(const Roots& roots)
    : proc_(roots.proc), schedstat_(open_if_there(proc_ + "/thread-self/schedstat")) {}

Turns SchedulerView::own_turns() const {
  std::array<char, 80> room;
  const std::string_view text = read_afresh(schedstat_, room);
  return {number_after_spaces(text, 1).value_or(0), number_after_spaces(text, 2).value_or(0)};
}

std::optional<u32> SchedulerView::cpu_of_thread(u32 pid, u32 tid) {
  if (std::exchange(stat_tid_, tid) != tid) stat_ = open_if_there(fmt::format("{}/{}/task/{}/stat", proc_, pid, tid));
  std::array<char, 1024> room;
  const std::string_view text = read_afresh(stat_, room);
  const size_t name_end = text.rfind(')');
  if (name_end == std::string_view::npos) {
    stat_tid_ = 0;
    return std::nullopt;
  }
  return number_after_spaces(text.substr(name_end), kStatProcessorField);
}

std::optional<u32> SchedulerView::parent_of_fork(u32 pid) const {
  std::array<char, 1024> room;
  std::string_view text = read_afresh(open_if_there(fmt::format("{0}/{1}/task/{1}/stat", proc_, pid)), room);
  text.remove_prefix(std::min(text.rfind(')'), text.size()));
  if (!(number_after_spaces(text, kStatFlagsField).value_or(0) & kHasNotExecedFlag)) return std::nullopt;
  return number_after_spaces(text, kStatParentField);
}

u32 SchedulerView::own_tid(u32 pid, u32 tid, u64 now_ns) {
  if (now_ns - own_tids_since_ns_ > kOwnTidLifeNs) {
    own_tids_.clear();
    own_tids_since_ns_ = now_ns;
  }
  const auto [known, is_new] = own_tids_.try_emplace(tid, 0);
  if (!is_new) return known->second;
  const std::string status = read_file(fmt::format("{}/{}/task/{}/status", proc_, pid, tid)).value_or("");
  const size_t line = status.rfind("\nNSpid:");
  if (line == std::string::npos) return known->second = status.empty() ? 0 : tid;
  const size_t last = status.rfind('\t', status.find('\n', line + 1));
  return known->second =
             static_cast<u32>(number_after_spaces(std::string_view(status).substr(last + 1), 0).value_or(0));
}

}  // namespace prof
