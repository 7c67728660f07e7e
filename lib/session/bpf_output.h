// An event whose samples a BPF program asks for. They have the registers and the stack of the thread that runs it.
#pragma once

#include "events/event_set.h"

namespace prof {

// It has one counter on each CPU and is in no cgroup, so the program must keep to the target itself.
EventSpec bpf_output_event(std::string name, size_t typed_position);

// The table in which bpf_perf_event_output finds the counter of the CPU that it runs on.
class BpfOutput {
 public:
  static Result<BpfOutput> create(const EventSet& events, size_t event);

  const Fd& map() const { return map_; }
  // Now and then. A CPU that has come back online has a new counter.
  Status keep_up();

 private:
  BpfOutput(const EventSet& events, size_t event, Fd map) : events_(&events), event_(event), map_(std::move(map)) {}
  Status connect();

  const EventSet* events_;
  size_t event_;
  Fd map_;
  std::shared_ptr<const FormerCounters> connected_;
};

}  // namespace prof
