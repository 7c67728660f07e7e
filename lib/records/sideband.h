// The kernel's records other than samples: mappings, tasks, cgroups, losses. Text fields are views of the record.
#pragma once

#include <variant>

#include "records/sample.h"

namespace prof {

// MMAP and MMAP2. It is encoded as MMAP2, but for kernel mappings, which perf expects as MMAP.
struct MapRecord {
  u32 pid = 0;
  u32 tid = 0;
  u64 start = 0;
  u64 size = 0;
  u64 file_offset = 0;
  Bytes build_id;  // in place of the device and inode
  u32 device_major = 0;
  u32 device_minor = 0;
  u64 inode = 0;
  u64 inode_generation = 0;
  u32 protection = 0;
  u32 flags = 0;
  std::string_view path;
  u16 cpu_mode = PERF_RECORD_MISC_USER;
  bool executable = true;
};

struct CommRecord {
  u32 pid = 0;
  u32 tid = 0;
  std::string_view name;
  bool exec = false;
};

// FORK and EXIT.
struct TaskRecord {
  bool exit = false;
  u32 pid = 0;
  u32 parent_pid = 0;
  u32 tid = 0;
  u32 parent_tid = 0;
  u64 time_ns = 0;
  bool already_running = false;  // made up from /proc: the task does not take its parent's mappings
};

// A ring was full. `id` is only the event that wrote next.
struct LostRecord {
  u64 id = 0;
  u64 count = 0;
};

struct LostSamplesRecord {
  u64 count = 0;
};

// THROTTLE and UNTHROTTLE.
struct ThrottleRecord {
  bool throttled = true;
  u64 time_ns = 0;
  u64 id = 0;
  u64 stream_id = 0;
};

struct CgroupRecord {
  u64 id = 0;
  std::string_view path;
};

// Code that the kernel made at run time: a BPF program or a trampoline.
struct KernelSymbolRecord {
  u64 start = 0;
  u32 size = 0;
  u16 kind = 0;
  bool removed = false;
  std::string_view name;
};

// SWITCH and SWITCH_CPU_WIDE. The sample id says whose switch it is.
struct SwitchRecord {
  bool out = false;
  bool preempted = false;
  bool cpu_wide = false;
  u32 other_pid = kNoTask;  // the next task when switching out, else the previous one
  u32 other_tid = kNoTask;
};

// A type that has no struct here.
struct OtherRecord {};

using Sideband = std::variant<OtherRecord, MapRecord, CommRecord, TaskRecord, LostRecord, LostSamplesRecord,
                              ThrottleRecord, CgroupRecord, KernelSymbolRecord, SwitchRecord>;

// Empty when the record is too short for its type.
std::optional<Sideband> parse_sideband(Record record);
void encode_sideband(const Attr& attr, const Sideband& sideband, const SampleId& id, Buffer& out);

}  // namespace prof
