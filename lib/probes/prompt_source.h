// Runs probes without BPF, so for any user who may read the target's memory: a thread on each CPU is woken by each
// sample there, and preempts the sampled thread. Until a probe is turned on it has no thread and costs nothing.
#pragma once

#include "events/event_set.h"
#include "host/roots.h"
#include "records/event_table.h"
#include "runtimes/sample_probe.h"

namespace prof {

class PromptSource : public ProbeSource {
 public:
  // Whether a probe has ever been on.
  virtual bool has_started() const = 0;
  // Whether it was a reader that had the CPU for all that time, not long ago.
  virtual bool was_readers_time(u32 cpu, u64 from_ns, u64 until_ns) const = 0;
};

// For the samples in the rings of `family`. It keeps to the CPUs that the calling thread may use. The references must
// outlive it.
std::shared_ptr<PromptSource> make_prompt_source(SampleProbes& probes, EventSet& events, size_t family,
                                                 const EventTable& opened, Kernel& kernel, const Roots& roots);

}  // namespace prof
