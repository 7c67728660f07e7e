#include "host/thread_wait.h"

#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"

namespace prof {
namespace {

// "[<0>] futex_wait+0x6d/0x120", perhaps with a module after it.
std::vector<NamedAddress> read_kernel_stack(const std::string& directory) {
  std::vector<NamedAddress> frames;
  const std::string text = read_file(directory + "stack").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    const size_t plus = words.size() < 2 ? std::string_view::npos : words[1].find('+');
    if (plus == std::string_view::npos) continue;
    const std::optional<u64> offset = parse_u64(split(words[1].substr(plus + 1), '/')[0], 16);
    if (offset) frames.push_back({std::string(words[1].substr(0, plus)), *offset});
  }
  if (!frames.empty()) return frames;
  const std::string innermost = read_line(directory + "wchan").value_or("");
  if (!innermost.empty() && innermost != "0") frames.push_back({innermost});
  return frames;
}

// `syscall` ends with sp and pc, in a system call or outside one.
void read_user_side(const std::string& directory, ThreadWait& wait) {
  const std::string line = read_line(directory + "syscall").value_or("");
  const std::vector<std::string_view> words = split_words(line);
  if (words.size() < 3) return;
  wait.user_sp = parse_u64(words[words.size() - 2], 16).value_or(0);
  wait.user_pc = parse_u64(words.back(), 16).value_or(0);
}

}  // namespace

std::optional<ThreadWait> read_thread_wait(const Roots& roots, int pid, int tid) {
  const std::string directory = fmt::format("{}/{}/task/{}/", roots.proc, pid, tid);
  const std::string line = read_file(directory + "stat").value_or("");
  const TaskStat stat(line);
  if (stat.has_exited()) return std::nullopt;
  ThreadWait wait{.blocked = stat.state() != 'R'};
  if (!wait.blocked) return wait;
  wait.kernel_stack = read_kernel_stack(directory);
  read_user_side(directory, wait);
  return wait;
}

}  // namespace prof
