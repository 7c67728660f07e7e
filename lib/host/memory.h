// What procfs says of the memory of the machine and of its processes. No file that is read takes a process's mmap
// lock, which one that is stalled in reclaim may hold for long. What cannot be read is left out.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/types.h"
#include "host/roots.h"

namespace prof {

// Under the kernel's names.
using MemoryFigures = std::map<std::string, u64, std::less<>>;

// Lines of "pgfault 7" or "MemFree: 12 kB". The latter is given in bytes.
MemoryFigures read_figures(const std::string& path);
std::optional<u64> find_figure(const MemoryFigures& figures, std::string_view name);

struct PressureLine {
  std::string resource;  // "memory"
  std::string kind;      // "some" or "full"
  u64 avg10 = 0;         // these three in hundredths of a percent
  u64 avg60 = 0;
  u64 avg300 = 0;
  u64 total_ns = 0;
  std::optional<u64> recent_ns;  // since a baseline
  bool operator==(const PressureLine&) const = default;
};

std::vector<PressureLine> read_pressure_lines(const std::string& path, std::string_view resource);

// A line of buddyinfo.
struct FreeBlocks {
  u64 node = 0;
  std::string zone;
  std::vector<u64> by_order;
  bool operator==(const FreeBlocks&) const = default;
};

std::vector<FreeBlocks> read_free_blocks(const Roots& roots);

struct ProcessSize {
  int pid = 0;
  u64 start_ticks = 0;  // tells it from an earlier process with its pid
  u64 resident_bytes = 0;
  std::string name;
};

// By ascending pid, without those that have no memory: kernel threads and zombies.
std::vector<ProcessSize> read_process_sizes(const Roots& roots);
// The resident part that is neither a file's nor shared memory.
std::optional<u64> read_anonymous_bytes(const Roots& roots, int pid);

}  // namespace prof
