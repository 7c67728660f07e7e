// What samples can be grouped by: the keys of --sort, which are also the columns of a table.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "profile/function_names.h"
#include "profile/trace_fields.h"

namespace prof {

// A row's value under one key. Rows whose cells are equal are one row.
struct Cell {
  std::optional<i64> number;  // of a process, thread or CPU; -1 when it was not recorded
  std::string name;           // raw bytes; beside a number, the task's host if there are several
  std::optional<bool> in_kernel;
  bool inlined = false;
  std::string shown;  // safe on a terminal
  u64 born = 0;       // of a process or thread, whose number another may have had

  auto identity() const { return std::tie(number, born, name, in_kernel, inlined); }
};

// What cells are made from.
class CellSource {
 public:
  CellSource(const Profile& profile, const FunctionNames& names) : profile(profile), names(names) {}

  // The name under which a thread, or a process's main thread, had most samples.
  const std::string& usual_comm(const Profile::Thread& thread, bool of_process);

  const Profile& profile;
  const FunctionNames& names;

 private:
  void find_usual_comms();

  std::map<Profile::Thread::Task, const Profile::Thread*> by_pid_;
  std::map<Profile::Thread::Task, const Profile::Thread*> by_tid_;
};

// A key describes either where a sample was taken or a frame of its stack, and has the function for that. A
// tracepoint's field has neither.
struct SortKey {
  std::string_view name;  // in --sort and in JSON
  std::string_view alias;
  std::string_view heading;
  Cell (*of_entry)(CellSource& source, const Profile::Entry& entry);  // may read all but its stack, slice and weight
  Cell (*of_frame)(CellSource& source, const Profile::Frame& frame, bool inlined);
  const TraceField* field = nullptr;
};

Cell cell_of_entry(const SortKey& key, CellSource& source, const Profile::Entry& entry);

using SortKeys = std::vector<std::shared_ptr<const SortKey>>;

// "comm,dso,sym"
Result<SortKeys> parse_sort_keys(std::string_view text);
// Also takes trace, trace_fields, FIELD and EVENT.FIELD.
Result<SortKeys> parse_sort_keys_with(std::string_view text, std::span<const TracepointFields> tracepoints);
SortKeys default_sort_keys();
std::vector<std::string> sort_key_names();
bool has_sort_key(const SortKeys& keys, std::string_view name);
bool needs_lines(const SortKeys& keys);
std::vector<TraceField> needed_fields(const SortKeys& keys);
// For entries of one event: a key for each chosen field that it has, and none for the rest. If that leaves no key, the
// default ones.
SortKeys keys_for(const Profile& profile, std::span<const u32> entries, const SortKeys& keys);

// The cgroup that an entry's samples are known to be in; empty when the recording does not say.
const std::string& cgroup_of(const Profile& profile, const Profile::Entry& entry);

}  // namespace prof
