// What a recording of wall time holds beyond the kernel's records, which say nothing of a thread until it switches.
#pragma once

#include "perfdata/attachment.h"

namespace prof {

// A thread as procfs showed it, soon after the start.
struct PresentThread {
  u32 event = 0;  // the clock event that follows it
  u32 pid = 0;
  u32 tid = 0;
  u64 cgroup = 0;
  u64 seen_ns = 0;  // once all of this had been read
  bool blocked = false;
  std::vector<u64> chain;  // as in an unwound sample; may be empty
};

struct WallOpening {
  u64 start_ns = 0;  // every switch from here on is recorded, or counted as lost
  std::vector<PresentThread> threads;
  bool has_all_registers = false;  // of those threads, and not only the two that procfs gives
};

struct WallClosing {
  u64 start_ns = 0;
  u64 end_ns = 0;
  std::map<u32, u64> lost_by_cpu;           // records of the sample rings, reported there or not
  std::map<u32, std::vector<u32>> members;  // by clock event with a cgroup: the threads in it at the end, ascending
};

Attachment encode_wall_notes(const WallOpening& opening);
Attachment encode_wall_notes(const WallClosing& closing);

// Either is missing if the file is cut short or damaged there.
struct WallNotes {
  std::optional<WallOpening> opening;
  std::optional<WallClosing> closing;
};

WallNotes decode_wall_notes(std::span<const Attachment> attachments);

}  // namespace prof
