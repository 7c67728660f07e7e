// Narrows a Profile to some of its samples, by name or by task. Every view then works on what is left.
#pragma once

#include "profile/profile.h"

namespace prof {

// A sample is kept when it matches one item of each list that has any. Its binary and its symbol are those of one
// address: the sampled one or, with `in_callers`, any in its stack.
struct Filter {
  std::vector<std::string> comms;
  std::vector<std::string> dsos;     // short names or paths
  std::vector<std::string> symbols;  // any of FunctionNames::spellings()
  std::vector<std::string> cgroups;  // any of cgroup_spellings()
  std::vector<u32> pids;
  std::vector<u32> tids;
  std::vector<ThreadState> states;
  bool hide_idle = false;  // as find_idle_threads() has it
  bool in_callers = false;
  bool operator==(const Filter&) const = default;
};

struct Filtered {
  std::vector<Weight> totals_before;  // by event
  std::vector<Notice> unmatched;      // the items that no sample has, that together they leave nothing, or who is idle
  size_t idle_threads = 0;
};

Filtered apply_filter(Profile& profile, const Filter& filter);

// By function: whether it matches the filter's binaries and symbols. Empty if the filter names neither.
std::vector<bool> matching_functions(const Profile& profile, const Filter& filter);

// Keeps the innermost `depth` addresses of each stack, which cuts it. `depth` is at least 1.
void limit_stack_depth(Profile& profile, u32 depth);

// "a,b<c, d>,file://PATH": the file has a name on each line, and the commas inside a C++ name do not divide it.
Result<std::vector<std::string>> parse_name_list(std::string_view text);

}  // namespace prof
