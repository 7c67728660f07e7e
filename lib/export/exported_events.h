// Which of a Profile's events an export holds, and which of them count as one.
#pragma once

#include "profile/profile.h"

namespace prof {

// One kind of measurement. Recording with -G makes an event of it for each cgroup. On a hybrid CPU there is one for
// each type of core, and one for their sum.
struct ExportedEvent {
  std::string name;  // raw bytes; no two are alike
  std::vector<u32> members;
  Weight total;
  bool wall = false;
  bool timed_calls = false;
  bool in_nanoseconds = false;  // its periods
};

struct ExportedEvents {
  std::vector<ExportedEvent> events;  // in the recording's order
  std::vector<Notice> notices;        // what was left out or added together
};

// Whether its periods are times.
bool counts_nanoseconds(const Profile::Event& event);

// `wanted` is NAME or NAME@CGROUP, and may lack the name's modifiers. Without it, the choice is every event that has
// samples or, for a format that holds `only_one`, the first of them.
Result<ExportedEvents> choose_exported_events(const Profile& profile, std::string_view wanted, bool only_one);

}  // namespace prof
