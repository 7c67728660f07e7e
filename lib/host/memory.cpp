#include "host/memory.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "host/processes.h"
#include "host/task_stat.h"

namespace prof {
namespace {

struct TaskSize {
  ProcessSize size;
  bool only_leader_exited = false;
};

std::optional<TaskSize> read_task_size(const std::string& path, int pid) {
  const std::string line = read_file(path).value_or("");
  const TaskStat stat(line);
  if (!stat) return std::nullopt;
  return TaskSize{
      {pid, stat[TaskStat::kStartTicks], page_size() * stat[TaskStat::kResidentPages], std::string(stat.name())},
      stat.state() == 'Z' && stat[TaskStat::kThreads] > 1};
}

u64 resident_through_threads(const Roots& roots, int pid) {
  for (const int tid : list_threads(roots, pid)) {
    const auto stat = read_task_size(fmt::format("{}/{}/task/{}/stat", roots.proc, pid, tid), pid);
    if (stat && stat->size.resident_bytes > 0) return stat->size.resident_bytes;
  }
  return 0;
}

}  // namespace

MemoryFigures read_figures(const std::string& path) {
  MemoryFigures figures;
  const std::string text = read_file(path).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split_words(line);
    if (const auto value = words.size() < 2 ? std::nullopt : parse_u64(words[1]))
      figures.emplace(words[0].substr(0, words[0].find(':')), *value * (words.back() == "kB" ? 1024 : 1));
  }
  return figures;
}

std::optional<u64> find_figure(const MemoryFigures& figures, std::string_view name) {
  const auto found = figures.find(name);
  return found == figures.end() ? std::nullopt : std::optional(found->second);
}

// "some avg10=0.12 avg60=0.05 avg300=0.01 total=7"
std::vector<PressureLine> read_pressure_lines(const std::string& path, std::string_view resource) {
  std::vector<PressureLine> lines;
  const std::string text = read_file(path).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split_words(line);
    if (words.size() < 5) continue;
    const auto value = [&](size_t word) { return words[word].substr(words[word].find('=') + 1); };
    const auto hundredths = [&](size_t word) {
      return static_cast<u64>(std::lround(parse_double(value(word)).value_or(0) * 100));
    };
    if (const auto total_us = parse_u64(value(4))) {
      lines.push_back({std::string(resource), std::string(words[0]), hundredths(1), hundredths(2), hundredths(3),
                       *total_us * 1000});
    }
  }
  return lines;
}

// "Node 0, zone   Normal   12   7   0"
std::vector<FreeBlocks> read_free_blocks(const Roots& roots) {
  std::vector<FreeBlocks> zones;
  const std::string text = read_file(roots.proc + "/buddyinfo").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split_words(line);
    const auto node = words.size() < 5 ? std::nullopt : parse_u64(words[1].substr(0, words[1].find(',')));
    if (!node) continue;
    zones.push_back({*node, std::string(words[3])});
    for (const std::string_view count : std::span(words).subspan(4))
      zones.back().by_order.push_back(parse_u64(count).value_or(0));
  }
  return zones;
}

std::vector<ProcessSize> read_process_sizes(const Roots& roots) {
  std::vector<ProcessSize> sizes;
  for (const int pid : list_processes(roots)) {
    auto stat = read_task_size(fmt::format("{}/{}/stat", roots.proc, pid), pid);
    if (!stat) continue;
    if (stat->only_leader_exited) stat->size.resident_bytes = resident_through_threads(roots, pid);
    if (stat->size.resident_bytes > 0) sizes.push_back(std::move(stat->size));
  }
  return sizes;
}

std::optional<u64> read_anonymous_bytes(const Roots& roots, int pid) {
  const std::string text = read_file(fmt::format("{}/{}/statm", roots.proc, pid)).value_or("");
  const auto words = split_words(text);
  if (words.size() < 3) return std::nullopt;
  const u64 resident = parse_u64(words[1]).value_or(0);
  const auto shared = parse_u64(words[2]);
  if (resident == 0 || !shared) return std::nullopt;
  return page_size() * (resident - std::min(resident, *shared));
}

}  // namespace prof
