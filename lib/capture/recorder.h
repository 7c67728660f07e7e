// One run of `prof record`, from the options to the finished file.
#pragma once

#include <functional>

#include "capture/record_options.h"
#include "capture/tally.h"

namespace prof {

struct RecordProgress {
  Totals totals;
  u64 file_bytes = 0;
  u64 elapsed_ns = 0;
};

struct RecordObserver {
  std::function<void(const Notice&)> notice;
  std::function<void(const RecordProgress&)> progress;  // a few times a second; may be empty
};

struct RecordOutcome {
  std::string path;
  RecordProgress final;
  int exit_status = 0;
};

Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             const RecordObserver& observer);

}  // namespace prof
