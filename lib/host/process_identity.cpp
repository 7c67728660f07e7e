#include "host/process_identity.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"

namespace prof {
namespace {

// The words after `key` on the line that starts with it.
std::vector<std::string_view> words_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return split_words(line.substr(key.size()));
  }
  return {};
}

}  // namespace

std::optional<ProcessIdentity> read_process_identity(const Roots& roots, u32 pid) {
  const auto read = [&](const char* name) {
    return read_file(fmt::format("{}/{}/{}", roots.proc, pid, name)).value_or("");
  };
  const std::string status = read("status");
  const std::string line = read("stat");
  const TaskStat stat(line);
  if (!stat) return std::nullopt;

  ProcessIdentity identity{
      .own_pid = pid,
      .parent_pid = static_cast<u32>(stat[TaskStat::kParent]),
      .started_ns = stat[TaskStat::kStartTicks] * (kNsPerSecond / static_cast<u64>(::sysconf(_SC_CLK_TCK))),
      .forked_only = stat.forked_without_exec(),
      .layout = {stat[TaskStat::kCodeStart], stat[TaskStat::kCodeEnd], stat[TaskStat::kStackStart]}};
  if (const auto pids = words_after(status, "NSpid:"); !pids.empty()) {
    identity.own_pid = static_cast<u32>(parse_u64(pids.back()).value_or(0));
  }
  for (const std::string_view user : words_after(status, "Uid:")) {
    identity.users.push_back(static_cast<u32>(parse_u64(user).value_or(0)));
  }
  if (identity.own_pid == 0 || identity.users.empty()) return std::nullopt;  // it went while we read
  const std::string offsets = read("timens_offsets");
  if (const auto ahead = words_after(offsets, "monotonic "); ahead.size() == 2) {
    identity.monotonic_ahead_ns =
        parse_i64(ahead[0]).value_or(0) * static_cast<i64>(kNsPerSecond) + parse_i64(ahead[1]).value_or(0);
  }
  return identity;
}

}  // namespace prof
