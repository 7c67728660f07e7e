#include "profile/sort_keys.h"

#include <algorithm>

#include "base/text.h"
#include "profile/cgroup_labels.h"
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
  // Threads that were added up by name.
  if (thread.tid == kNoTask && thread.born != 0) cell.shown = of_process ? "[any]" : printable(thread.comm);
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
  const std::string name = cgroup_name_of(source.profile, entry);
  return named(name.empty() ? "[unknown]" : name);
}

Cell state_cell(CellSource& /*source*/, const Entry& entry) { return named(std::string(state_name(entry.state))); }

// Each process has its own locks, though its neighbour's may have the same names and addresses.
Cell lock_cell(CellSource& source, const Entry& entry) {
  const Profile& profile = source.profile;
  if (entry.detail == 0 || !profile.events[entry.event].wall) return named("[none]");
  const Profile::Thread& thread = profile.threads[entry.thread];
  Cell cell = named(profile.details[entry.detail]);
  cell.shown += fmt::format(" in {}", thread.pid);
  cell.born = thread.process_born + (u64{thread.host} << 32 | thread.pid);
  return cell;
}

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
    {"lock", "lock", "Lock", lock_cell, nullptr},
    {"host", "hostname", "Host", host_cell, nullptr},
    {"srcline", "srcline", "Source:Line", nullptr, srcline_cell},
    {"srcfile", "srcfile", "Source File", nullptr, srcfile_cell},
};

using KeyPointer = SortKeys::value_type;

KeyPointer fixed_key(std::string_view word) {
  for (const SortKey& key : kSortKeys) {
    if (key.name == word || key.alias == word) return {KeyPointer(), &key};
  }
  return nullptr;
}

KeyPointer field_key(std::string name, TraceField choice) {
  struct Owner {
    std::string name;
    TraceField choice;
    std::string heading = choice.field == kWholeTrace ? "Trace output" : printable(choice.field);
    SortKey key{name, name, heading, nullptr, nullptr, &choice};
  };
  const std::shared_ptr<const Owner> owner(new Owner{std::move(name), std::move(choice)});
  return {owner, &owner->key};
}

// A field goes by its event too where its name would be that of another key, or of a figure in a row of JSON.
std::string key_name_of_field(std::string_view event, std::string_view field) {
  constexpr std::string_view kTaken[] = {"samples", "period", "calls", "kernel", "inlined", "trace"};
  if (!fixed_key(field) && std::ranges::count(kTaken, field) == 0) return std::string(field);
  const std::vector<std::string_view> parts = split(event, ':');
  return fmt::format("{}.{}", parts.size() > 1 ? parts[1] : event, field);
}

KeyPointer find_field_key(std::string_view word, std::span<const TracepointFields> tracepoints) {
  if (tracepoints.empty()) return nullptr;
  if (word == "trace") return field_key("trace", {"", std::string(kWholeTrace)});
  if (word == "trace_fields") return field_key("trace_fields", {"", std::string(kEveryField)});
  const size_t dot = word.rfind('.');
  const bool has_event = dot != std::string_view::npos;
  const TraceField choice{std::string(word.substr(0, has_event ? dot : 0)),
                          std::string(word.substr(has_event ? dot + 1 : 0))};
  std::string_view field = choice.field;
  if (field.ends_with(kRawSuffix)) field.remove_suffix(kRawSuffix.size());
  for (const TracepointFields& tracepoint : tracepoints) {
    if (!choice.is_for(tracepoint.event)) continue;
    if (choice.field == kEveryField || std::ranges::count(tracepoint.fields, field) != 0)
      return field_key(has_event ? std::string(word) : key_name_of_field(tracepoint.event, word), choice);
  }
  return nullptr;
}

Result<KeyPointer> find_key(std::string_view word, std::span<const TracepointFields> tracepoints) {
  constexpr size_t kMostListed = 12;
  if (KeyPointer key = fixed_key(word)) return key;
  if (KeyPointer key = find_field_key(word, tracepoints)) return key;
  if (word == "trace" || word == "trace_fields") {
    return fail_usage(fmt::format("the sort key '{}' is for the tables of a recorded tracepoint", word),
                      "record one, as with -e sched:sched_switch, and read it with prof report");
  }
  std::vector<std::string> names = sort_key_names();
  if (!tracepoints.empty()) names.insert(names.end(), {"trace", "trace_fields"});
  std::string known = "the keys are " + join(names, ", ");
  const TraceField named_event{std::string(word.substr(0, word.rfind('.')))};
  const bool names_one =
      std::ranges::any_of(tracepoints, [&](const auto& one) { return named_event.is_for(one.event); });
  size_t listed = 0;
  for (const TracepointFields& tracepoint : tracepoints) {
    if (tracepoint.fields.empty() || (names_one && !named_event.is_for(tracepoint.event))) continue;
    for (const std::string& field : tracepoint.fields)
      names.push_back(names_one ? named_event.event + '.' + field : field);
    if (++listed <= kMostListed)
      known += fmt::format("\nthe fields of {} are {}", tracepoint.event, join(tracepoint.fields, ", "));
  }
  if (listed > kMostListed) known += "\n--sort EVENT lists the fields of any other event";
  const auto nearest = nearest_name(word, names);
  return fail_usage(fmt::format("there is no sort key '{}'", word),
                    (nearest ? fmt::format("did you mean '{}'? ", *nearest) : "") + known);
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

Cell cell_of_entry(const SortKey& key, CellSource& source, const Entry& entry) {
  if (!key.field) return key.of_entry ? key.of_entry(source, entry) : Cell();
  return named(std::string(field_in(source.profile.details[entry.detail], key.field->field).value_or("[missing]")));
}

Result<SortKeys> parse_sort_keys(std::string_view text) { return parse_sort_keys_with(text, {}); }

Result<SortKeys> parse_sort_keys_with(std::string_view text, std::span<const TracepointFields> tracepoints) {
  SortKeys keys;
  if (text.starts_with('+')) {
    keys = default_sort_keys();
    text.remove_prefix(1);
  }
  for (const std::string_view piece : split(text, ',')) {
    const std::string_view word = trim(piece);
    if (word == "overhead" || word == "overhead_children") continue;  // rows are always in that order
    const KeyPointer key = PROF_TRY(find_key(word, tracepoints));
    if (!has_sort_key(keys, key->name)) keys.push_back(key);
  }
  return keys.empty() ? default_sort_keys() : keys;
}

SortKeys default_sort_keys() { return {fixed_key("comm"), fixed_key("dso"), fixed_key("sym")}; }

std::vector<std::string> sort_key_names() {
  std::vector<std::string> names;
  for (const SortKey& key : kSortKeys) names.emplace_back(key.name);
  return names;
}

bool has_sort_key(const SortKeys& keys, std::string_view name) {
  return std::any_of(keys.begin(), keys.end(), [&](const KeyPointer& key) { return key->name == name; });
}

bool needs_lines(const SortKeys& keys) { return has_sort_key(keys, "srcline") || has_sort_key(keys, "srcfile"); }

std::vector<TraceField> needed_fields(const SortKeys& keys) {
  std::vector<TraceField> choices;
  for (const KeyPointer& key : keys) {
    if (key->field) choices.push_back(*key->field);
  }
  return choices;
}

SortKeys keys_for(const Profile& profile, std::span<const u32> entries, const SortKeys& keys) {
  if (entries.empty() || needed_fields(keys).empty()) return keys;
  const Profile::Event& event = profile.events[profile.entries[entries[0]].event];
  // Merged recordings may be of kernels that give one event different fields.
  std::vector<std::string_view> held;
  std::vector<bool> seen(profile.details.size());
  for (const u32 index : entries) {
    const u32 detail = profile.entries[index].detail;
    if (seen[detail] || event.attr.type != PERF_TYPE_TRACEPOINT) continue;
    seen[detail] = true;
    for (const FieldValue& item : fields_in(profile.details[detail])) {
      if (std::ranges::count(held, item.field) == 0) held.push_back(item.field);
    }
  }
  SortKeys applied;
  for (const KeyPointer& key : keys) {
    if (!key->field) applied.push_back(key);
    if (!key->field || !key->field->is_for(event.name)) continue;
    for (const std::string_view field : held) {
      if (field == key->field->field) {
        if (!has_sort_key(applied, key->name)) applied.push_back(key);
      } else if (key->field->field == kEveryField && field != kWholeTrace && !field.ends_with(kRawSuffix)) {
        const std::string name = key_name_of_field(event.name, field);
        if (!has_sort_key(applied, name)) applied.push_back(field_key(name, {"", std::string(field)}));
      }
    }
  }
  return applied.empty() ? default_sort_keys() : applied;
}

const std::string& cgroup_of(const Profile& profile, const Profile::Entry& entry) {
  return entry.cgroup != 0 ? profile.cgroups[entry.cgroup] : profile.events[entry.event].cgroup;
}

}  // namespace prof
