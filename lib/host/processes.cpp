#include "host/processes.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"

namespace prof {
namespace {

std::vector<int> numbered_entries(const std::string& directory) {
  std::vector<int> numbers;
  for (const std::string& name : list_directory(directory).value_or(std::vector<std::string>())) {
    if (const auto number = parse_u64(name)) numbers.push_back(static_cast<int>(*number));
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

// Removes the text up to `separator`, and the separator, from the front of `line`.
std::string_view take_until(std::string_view& line, char separator) {
  const std::string_view field = line.substr(0, line.find(separator));
  line.remove_prefix(std::min(line.size(), field.size() + 1));
  return field;
}

// "55d0c0a00000-55d0c0a21000 r-xp 00002000 fd:01 1234     /usr/bin/name with spaces"
std::optional<ProcessMapping> parse_mapping(std::string_view line) {
  const auto hex = [&](char separator) { return parse_u64(take_until(line, separator), 16).value_or(0); };
  ProcessMapping mapping{.start = hex('-'), .end = hex(' ')};
  const std::string_view access = take_until(line, ' ');
  if (access.size() != 4 || mapping.end <= mapping.start) return std::nullopt;
  mapping.protection =
      (access[0] == 'r' ? PROT_READ : 0) | (access[1] == 'w' ? PROT_WRITE : 0) | (access[2] == 'x' ? PROT_EXEC : 0);
  mapping.shared = access[3] == 's';
  mapping.file_offset = hex(' ');
  mapping.device_major = static_cast<u32>(hex(':'));
  mapping.device_minor = static_cast<u32>(hex(' '));
  mapping.inode = parse_u64(take_until(line, ' ')).value_or(0);
  mapping.path = line.substr(std::min(line.find_first_not_of(' '), line.size()));
  for (size_t at = 0; (at = mapping.path.find("\\012", at)) != std::string::npos;) mapping.path.replace(at, 4, "\n");
  return mapping;
}

}  // namespace

std::vector<int> list_processes(const Roots& roots) { return numbered_entries(roots.proc); }

std::vector<int> list_threads(const Roots& roots, int pid) {
  return numbered_entries(fmt::format("{}/{}/task", roots.proc, pid));
}

std::vector<int> list_children(const Roots& roots, int pid, int tid) {
  const std::string text = read_file(fmt::format("{}/{}/task/{}/children", roots.proc, pid, tid)).value_or("");
  std::vector<int> children;
  for (const std::string_view word : split_words(text)) {
    if (const std::optional<u64> child = parse_u64(word)) children.push_back(static_cast<int>(*child));
  }
  return children;
}

bool is_reaped(u32 task) { return task != 0 && ::kill(static_cast<pid_t>(task), 0) != 0 && errno == ESRCH; }

bool in_nested_pid_namespace(const Roots& roots) {
  constexpr ino_t kFirstNamespace = 0xeffffffc;  // PROC_PID_INIT_INO
  struct stat status {};
  return ::stat((roots.proc + "/self/ns/pid").c_str(), &status) == 0 && status.st_ino != kFirstNamespace;
}

std::optional<TaskStatus> read_task_status(const Roots& roots, int tid) {
  const Result<std::string> text = read_file(fmt::format("{}/{}/status", roots.proc, tid));
  if (!text) return std::nullopt;
  TaskStatus status;
  for (std::string_view line : split(*text, '\n')) {
    const std::string_view key = take_until(line, '\t');
    if (key == "State:" && !line.empty()) status.state = line[0];
    if (key == "Tgid:") status.pid = static_cast<int>(parse_u64(line).value_or(0));
    if (key == "PPid:") status.parent_pid = static_cast<int>(parse_u64(line).value_or(0));
  }
  // The name in `status` is escaped, and the kernel's records have it as it is.
  std::optional<std::string> name = read_task_name(roots, status.pid, tid);
  if (!name) return std::nullopt;
  status.name = std::move(*name);
  return status;
}

std::optional<std::string> read_task_name(const Roots& roots, int pid, int tid) {
  Result<std::string> name = read_file(fmt::format("{}/{}/task/{}/comm", roots.proc, pid, tid));
  if (!name) return std::nullopt;
  if (name->ends_with('\n')) name->pop_back();
  return std::move(*name);
}

std::optional<int> read_running_cpu(const Roots& roots, int pid, int tid) {
  const std::string line = read_file(fmt::format("{}/{}/task/{}/stat", roots.proc, pid, tid)).value_or("");
  const TaskStat stat(line);
  return stat.state() == 'R' ? std::optional(static_cast<int>(stat[TaskStat::kCpu])) : std::nullopt;
}

Result<std::vector<ProcessMapping>> read_mappings(const Roots& roots, int pid) {
  std::string text = PROF_TRY(read_file(fmt::format("{}/{}/maps", roots.proc, pid)));
  for (const int tid : text.empty() ? list_threads(roots, pid) : std::vector<int>()) {
    if (tid == pid) continue;
    text = read_file(fmt::format("{}/{}/task/{}/maps", roots.proc, pid, tid)).value_or("");
    if (!text.empty()) break;
  }
  std::vector<ProcessMapping> mappings;
  for (const std::string_view line : split(text, '\n')) {
    if (auto mapping = parse_mapping(line)) mappings.push_back(std::move(*mapping));
  }
  return mappings;
}

}  // namespace prof
