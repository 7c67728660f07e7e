// What this user can measure on this machine. Each check sets up what `record` would, and starts nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "events/kernel.h"
#include "host/roots.h"

namespace prof {

struct CheckResult {
  enum class Verdict { Works, Limited, Missing };
  std::string_view check;  // for programs: "kernel_symbols"
  std::string_view title;  // for people
  Verdict verdict = Verdict::Works;
  std::vector<Notice> findings;  // at least one
};

// Whose interpreters are looked at: one process's, or else all that run and those on `search_path`.
struct InterpreterChoice {
  std::optional<int> pid;
  std::string search_path;
};

// The first is whether the user can sample a program of their own. `decodes_traces` is whether prof has libipt.
std::vector<CheckResult> diagnose(Kernel& kernel, const Roots& roots, bool decodes_traces,
                                  const InterpreterChoice& interpreters);

}  // namespace prof
