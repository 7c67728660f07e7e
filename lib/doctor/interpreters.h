// The interpreters and virtual machines that run on this machine or lie on PATH, as prof's runtimes see them.
#pragma once

#include "base/result.h"
#include "host/roots.h"
#include "runtimes/live_runtime.h"

namespace prof {

struct Interpreter {
  std::string path;  // of the file that holds the runtime, as its processes see it
  RuntimeDescription description;
  std::vector<int> pids;
  std::vector<int> closed_pids;  // those of them whose memory this user may not read
};

// Of every process whose mappings this user may read, and then those on `search_path`.
std::vector<Interpreter> find_interpreters(const Roots& roots, std::string_view search_path);
// Of one process.
Result<std::vector<Interpreter>> find_interpreters_in(const Roots& roots, int pid);

}  // namespace prof
