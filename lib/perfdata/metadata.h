// What a recording says about itself, apart from its records. Whatever it does not say is empty or 0.
#pragma once

#include <map>
#include <optional>

#include "base/result.h"
#include "records/event_table.h"

namespace prof {

struct BuildIdEntry {
  std::string path;
  Buffer id;
  u16 cpu_mode = PERF_RECORD_MISC_USER;
};

struct EventGroup {
  std::string name;
  u32 leader = 0;
  u32 members = 0;  // with the leader
};

struct TimeRange {
  u64 first_ns = 0;
  u64 last_ns = ~u64{0};  // included
  bool contains(u64 time_ns) const { return time_ns >= first_ns && time_ns <= last_ns; }
};

inline void widen(std::optional<TimeRange>& range, u64 time_ns) {
  range = range ? TimeRange{std::min(range->first_ns, time_ns), std::max(range->last_ns, time_ns)}
                : TimeRange{time_ns, time_ns};
}

struct Compression {
  u32 level = 0;
  u32 ratio = 0;
  u32 largest_content = 0;  // of one COMPRESSED record
};

// One instant on the wall clock and on the clock of the samples.
struct ClockReference {
  u32 clock_id = 0;
  u64 wall_ns = 0;
  u64 clock_ns = 0;
};

// What was measured, and what ended the measurement. Together they say whether a recording covers a whole job.
struct RunExtent {
  enum class Target : u8 { Unknown, Command, Tasks, Cpus };
  // A recording that is unfinished, or a flight recorder's capture, has no known ending.
  enum class Ending : u8 { Unknown, CommandExited, Other };

  Target target = Target::Unknown;
  Ending ending = Ending::Unknown;
  bool partial = false;  // -D or --control left some of the run out
};

// What people know a cgroup as. Whatever does not apply, or could not be found out, is empty.
struct CgroupLabel {
  std::string unit;
  std::string container;
  std::string pod;
  std::string pod_namespace;
  bool operator==(const CgroupLabel&) const = default;
};

struct Metadata {
  std::vector<RecordedEvent> events;
  std::vector<EventGroup> groups;
  std::string hostname;
  std::string kernel_release;
  std::string recorder_version;
  std::string architecture;
  std::string cpu_description;
  std::string cpu_id;
  u32 cpus_available = 0;
  u32 cpus_online = 0;
  u64 memory_kb = 0;
  std::vector<std::string> command_line;
  std::vector<std::pair<std::string, u32>> pmu_types;
  std::vector<BuildIdEntry> build_ids;
  Buffer tracing_data;
  std::optional<TimeRange> sample_times;
  std::optional<Compression> compression;
  std::optional<u64> clock_resolution_ns;
  std::optional<ClockReference> clock_reference;
  std::map<u32, Buffer> other_features;  // by feature bit, undecoded

  // Only prof stores these.
  u64 started_unix_s = 0;
  bool kernel_hidden = false;
  std::vector<Notice> notices;  // what the recorder warned of
  RunExtent extent;
  // Whole CPUs were sampled and filtered, so the kernel's count of lost samples may include those of other tasks.
  bool shares_rings = false;
  std::optional<u64> own_lost_samples;  // of that count, where the target's CPU time tells
  bool rings_shrunk = false;            // for want of locked memory, so that -m could not have made them larger
  std::optional<TimeRange> covered;     // by one of the agent's intervals, whether or not it has samples
  std::map<std::string, CgroupLabel> cgroup_labels;  // by path
};

}  // namespace prof
