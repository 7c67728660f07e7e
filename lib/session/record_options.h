// What a recording is asked to be.
#pragma once

#include <ctime>

#include "events/measurement.h"

namespace prof {

enum class CallGraph { None, FramePointer, Dwarf, Auto };

struct SamplingOptions {
  u64 default_frequency = 999;
  bool left_running = false;  // for days, through stalls: steady costs, and rings that last a second

  // At most one of the two. With neither, tracepoints and breakpoints are sampled on every hit.
  std::optional<u64> frequency;
  std::optional<u64> period;
  CallGraph call_graph = CallGraph::Auto;
  bool call_graph_asked = false;  // IBS takes none otherwise
  bool callers_unseen = false;  // chains only say what an interpreter is running, which is not worth losing samples for
  std::optional<u32> stack_copy_bytes;
  bool keep_stacks = false;
  u16 max_stack = 0;                 // 0: the kernel's limit
  std::optional<size_t> ring_pages;  // else sized for the expected rate
  clockid_t clock = CLOCK_MONOTONIC;
  bool clock_given = false;
  enum class Levels { Both, User, Kernel };
  Levels sampled = Levels::Both;  // for events without modifiers of their own
  Levels in_chains = Levels::Both;
  u64 extra_fields = 0;  // PERF_SAMPLE_*
  bool data_addresses = false;
  bool all_cgroups = false;
  bool switch_events = false;
  bool per_task = false;  // no CPU is interrupted but for the target
  bool wall = false;      // time off the CPU too
  bool wake_ups = true;   // with that
  bool wakers = false;    // and who caused each

  // For `prof latency`: an event for the calls, in place of any but those of wall time.
  bool timed_calls = false;
  // Decides which of the stacks of wall time are taken, and goes on to the first of `successors` for those.
  std::shared_ptr<const Fd> wall_gate;
  std::shared_ptr<const Fd> successors;

  // For a hardware trace.
  std::optional<u64> aux_bytes;  // a power of two
  bool snapshot = false;
  std::optional<u64> snapshot_bytes;  // else the whole AUX buffer
};

struct RecordOptions {
  Measurement measurement;
  SamplingOptions sampling;
  std::string output = "perf.data";
  int compression_level = 1;              // 0: none
  std::vector<std::string> command_line;  // prof's own, for the header
};

}  // namespace prof
