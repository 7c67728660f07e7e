// What naming needs to know of the machine that made a recording.
#pragma once

#include "perfdata/metadata.h"
#include "symbols/symbolizer.h"

namespace prof {

inline RecordedMachine recorded_machine(const Metadata& metadata, u64 ended_by_ns) {
  RecordedMachine machine{metadata.hostname, metadata.kernel_release, metadata.architecture, {}, ended_by_ns};
  for (const BuildIdEntry& entry : metadata.build_ids) {
    if (entry.path == "[kernel.kallsyms]" && entry.cpu_mode == PERF_RECORD_MISC_KERNEL)
      machine.kernel_build_id = entry.id;
  }
  return machine;
}

}  // namespace prof
