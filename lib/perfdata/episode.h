// Why a flight recorder wrote a recording, and the state of memory then.
#pragma once

#include <optional>
#include <string>

#include "host/cgroup_memory.h"

namespace prof {

struct Firing {
  std::string trigger;  // as the user wrote it: "kmem_activity"
  std::string source;   // which of its sources fired: "vmscan:mm_vmscan_kswapd_wake"
  std::string detail;   // whatever else is known, as a phrase: "in dd (pid 71) on CPU 2"; may be empty
  u64 time_ns = 0;      // on the samples' clock
};

struct ProcessMemory {
  u64 pid = 0;
  std::string name;
  u64 resident = 0;         // in bytes; if it has gone, when it was last seen
  u64 resident_before = 0;  // at the baseline
  std::optional<u64> anon;
  bool born = false;  // since the baseline
  bool gone = false;

  i64 growth() const { return static_cast<i64>(resident - resident_before); }
  bool operator==(const ProcessMemory&) const = default;
};

// Each of the three parts has a baseline of its own, taken its `span_ns` earlier.
struct MemoryState {
  u64 machine_span_ns = 0;
  MemoryFigures meminfo;        // in bytes, but for the counts of huge pages
  MemoryFigures vmstat;         // those that changed since the baseline
  MemoryFigures vmstat_before;  // the same ones, then
  std::vector<PressureLine> pressure;
  std::vector<FreeBlocks> free_blocks;

  u64 cgroup_span_ns = 0;
  std::vector<CgroupMemory> cgroups;  // largest first

  u64 process_span_ns = 0;
  std::vector<ProcessMemory> processes;  // largest first

  i64 vmstat_change(std::string_view name) const {
    return static_cast<i64>(find_figure(vmstat, name).value_or(0) - find_figure(vmstat_before, name).value_or(0));
  }
  bool operator==(const MemoryState&) const = default;
};

struct Episode {
  Firing firing;
  u64 wall_ns = 0;    // of the firing
  u64 before_ns = 0;  // as asked for
  u64 after_ns = 0;
  // What the recording covers. Less than was asked for if the recorder was younger, its memory too small, or it was
  // stopped.
  u64 held_before_ns = 0;
  u64 held_after_ns = 0;
  bool overwritten = false;  // memory was too small
  MemoryState memory;
};

// The content of an Episode attachment.
Buffer encode_episode(const Episode& episode);
std::optional<Episode> decode_episode(Bytes content);

class Recording;
// Empty unless a flight recorder wrote it.
std::optional<Episode> find_episode(const Recording& recording);

}  // namespace prof
