#include "profile/sort_keys.h"

#include <algorithm>

#include "base/text.h"
#include "profile/thread_states.h"

namespace prof {
namespace {

using Entry = Profile::Entry;

Cell named(const std::string& name) { return {.name = name, .shown = printable(name)}; }

Cell comm_cell(CellSource& source, const Entry& entry) { return named(source.profile.threads[entry.thread].comm); }

Cell task_cell(CellSource& source, const Entry& entry, bool of_process) {
  const Profile::Thread& thread = source.profile.threads[entry.thread];
  const auto number = static_cast<i32>(of_process ? thread.pid : thread.tid);
  Cell cell{.number = number, .shown = fmt::format("{}:{}", number, printable(source.usual_comm(thread, of_process)))};
  cell.born = of_process ? thread.process_born : thread.born;
  if (source.profile.hosts.size() > 1) {
    cell.name = source.profile.hosts[thread.host];
    cell.shown += '@' + printable(cell.name);
  }
  return cell;
}

Cell pid_cell(CellSource& source, const Entry& entry) { return task_cell(source, entry, true); }
Cell tid_cell(CellSource& source, const Entry& entry) { return task_cell(source, entry, false); }

Cell host_cell(CellSource& source, const Entry& entry) {
  const std::string& host = source.profile.hosts[source.profile.threads[entry.thread].host];
  return named(host.empty() ? "[unknown]" : host);
}

Cell cpu_cell(CellSource& /*source*/, const Entry& entry) {
  const auto number = static_cast<i32>(entry.cpu);
  return {.number = number, .shown = entry.cpu == kNoCpu ? "[unknown]" : fmt::format("{:03}", number)};
}

Cell cgroup_cell(CellSource& source, const Entry& entry) {
  const std::string& path = cgroup_of(source.profile, entry);
  return named(path.empty() ? "[unknown]" : path);
}

Cell state_cell(CellSource& /*source*/, const Entry& entry) { return named(std::string(state_name(entry.state))); }

Cell dso_cell(CellSource& source, const Profile::Frame& frame, bool /*inlined*/) {
  return named(source.profile.images[source.profile.functions[frame.function].image].name);
}

Cell symbol_cell(CellSource& source, const Profile::Frame& frame, bool inlined) {
  const FunctionName& name = source.names.of(frame.function);
  return {.name = name.full,
          .in_kernel = name.in_kernel,
          .inlined = inlined,
          .shown = name.with_level().append(inlined ? kInlinedMark : "")};
}

Cell srcline_cell(CellSource& source, const Profile::Frame& frame, bool /*inlined*/) {
  if (frame.line == 0) {
    const FunctionName& function = source.names.of(frame.function);
    return {.name = function.full + ":?", .shown = function.shown + ":?"};
  }
  const std::string place = fmt::format("{}:{}", source.profile.source_files[frame.file], frame.line);
  return {.name = place, .shown = printable(base_name(place))};
}

Cell srcfile_cell(CellSource& source, const Profile::Frame& frame, bool /*inlined*/) {
  if (frame.line == 0) return named("[unknown]");
  const std::string& path = source.profile.source_files[frame.file];
  return {.name = path, .shown = printable(base_name(path))};
}

constexpr SortKey kSortKeys[] = {
    {"comm", "command", "Command", comm_cell, nullptr},
    {"pid", "tgid", "Pid:Command", pid_cell, nullptr},
    {"tid", "thread", "Tid:Command", tid_cell, nullptr},
    {"dso", "dso", "Shared Object", nullptr, dso_cell},
    {"sym", "symbol", "Symbol", nullptr, symbol_cell},
    {"cpu", "cpu", "CPU", cpu_cell, nullptr},
    {"cgroup", "cgroup", "Cgroup", cgroup_cell, nullptr},
    {"state", "state", "State", state_cell, nullptr},
    {"host", "hostname", "Host", host_cell, nullptr},
    {"srcline", "srcline", "Source:Line", nullptr, srcline_cell},
    {"srcfile", "srcfile", "Source File", nullptr, srcfile_cell},
};

Result<const SortKey*> find_key(std::string_view word) {
  for (const SortKey& key : kSortKeys) {
    if (key.name == word || key.alias == word) return &key;
  }
  const std::vector<std::string> names = sort_key_names();
  const auto nearest = nearest_name(word, names);
  return fail_usage(
      fmt::format("there is no sort key '{}'", word),
      fmt::format("{}the keys are {}", nearest ? fmt::format("did you mean '{}'? ", *nearest) : "", join(names, ", ")));
}

}  // namespace

const std::string& CellSource::usual_comm(const Profile::Thread& thread, bool of_process) {
  if (by_tid_.empty()) find_usual_comms();
  return (of_process ? by_pid_ : by_tid_).at(thread.task(of_process))->comm;
}

void CellSource::find_usual_comms() {
  std::vector<std::pair<u64, const Profile::Thread*>> ranked;
  for (const Profile::Thread& thread : profile.threads) ranked.emplace_back(0, &thread);
  for (const Entry& entry : profile.entries) ranked[entry.thread].first += entry.weight.samples;
  std::sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) {
    return std::tie(b.first, a.second->comm) < std::tie(a.first, b.second->comm);
  });
  for (const auto& [samples, thread] : ranked) {
    by_tid_.emplace(thread->task(false), thread);
    if (thread->tid == thread->pid) by_pid_.emplace(thread->task(true), thread);
  }
  // A process whose main thread has no samples goes by its busiest thread.
  for (const auto& [samples, thread] : ranked) by_pid_.emplace(thread->task(true), thread);
}

Result<SortKeys> parse_sort_keys(std::string_view text) {
  SortKeys keys;
  if (text.starts_with('+')) {
    keys = default_sort_keys();
    text.remove_prefix(1);
  }
  for (const std::string_view piece : split(text, ',')) {
    const std::string_view word = trim(piece);
    if (word == "overhead" || word == "overhead_children") continue;  // rows are always in that order
    const SortKey* key = PROF_TRY(find_key(word));
    if (!has_sort_key(keys, key->name)) keys.push_back(key);
  }
  return keys.empty() ? default_sort_keys() : keys;
}

SortKeys default_sort_keys() { return {*find_key("comm"), *find_key("dso"), *find_key("sym")}; }

std::vector<std::string> sort_key_names() {
  std::vector<std::string> names;
  for (const SortKey& key : kSortKeys) names.emplace_back(key.name);
  return names;
}

bool has_sort_key(const SortKeys& keys, std::string_view name) {
  return std::any_of(keys.begin(), keys.end(), [&](const SortKey* key) { return key->name == name; });
}

bool needs_lines(const SortKeys& keys) { return has_sort_key(keys, "srcline") || has_sort_key(keys, "srcfile"); }

const std::string& cgroup_of(const Profile& profile, const Profile::Entry& entry) {
  return entry.cgroup != 0 ? profile.cgroups[entry.cgroup] : profile.events[entry.event].cgroup;
}

}  // namespace prof
