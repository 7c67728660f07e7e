// What a recording says around its Intel PT traces: how they were made, whose they are, and where they broke off.
#pragma once

#include <map>
#include <set>

#include "perfdata/recording.h"
#include "pt/trace_info.h"

namespace prof {

struct TracedTask {
  u32 pid = kNoTask;
  u32 tid = kNoTask;
  bool operator==(const TracedTask&) const = default;
};

// A task has a CPU from this time on.
struct CpuTurn {
  u64 from_ns = 0;
  TracedTask task;
};

struct TraceSetting {
  struct FilterRange {
    std::string path;
    u64 offset = 0;
    u64 size = 0;
  };
  // A CPU's, or else a thread's.
  struct Owner {
    u32 cpu = kNoCpu;
    u32 tid = kNoTask;
    auto operator<=>(const Owner&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  PtTraceInfo info;
  Attr attr{};
  u32 family = 0;  // of the CPU, for its errata; 0 when unknown
  u32 model = 0;
  u32 stepping = 0;
  bool timed = false;  // whether a trace's times can be compared with those of mapping records
  std::vector<FilterRange> filters;

  std::map<Owner, std::vector<CpuTurn>> turns;  // in time order; a thread's own trace has one
  std::map<u32, std::vector<u64>> rebirths;     // by tid: the times of its fork and execs, ascending
  std::map<Owner, std::set<u64>> truncations;   // the offsets at which the AUX buffer was full

  Owner owner_of(u32 cpu, u32 tid) const { return info.per_cpu ? Owner{.cpu = cpu} : Owner{.tid = tid}; }
};

// None for a recording without an Intel PT trace.
std::optional<PtTraceInfo> find_trace_info(const Recording& recording);

Result<TraceSetting> read_trace_setting(const Recording& recording);

}  // namespace prof
