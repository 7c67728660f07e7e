// One run of `prof record`, from the options to the finished file.
#pragma once

#include <functional>

#include "capture/session.h"
#include "capture/tally.h"

namespace prof {

struct RecordProgress {
  Totals totals;
  u64 file_bytes = 0;
  u64 elapsed_ns = 0;
  std::optional<u64> trace_bytes;  // none without a hardware trace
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

// Something that asks for snapshots of a trace.
class SnapshotCue {
 public:
  virtual ~SnapshotCue() = default;
  // Before each wait. Adds its descriptors, and gives the time on the monotonic clock to call it again by.
  virtual Result<u64> prepare(std::vector<pollfd>& polled) = 0;
  // After the wait, with those descriptors and whether SIGUSR2 came. The reason for a snapshot, if there is one.
  virtual std::optional<std::string> check(std::span<const pollfd> polled, bool signalled) = 0;
  // The recording should end.
  virtual bool is_spent() const = 0;
};

// `cue` may be null.
Result<RecordOutcome> record(Session& session, const RecordOptions& options, const Roots& roots,
                             const RecordObserver& observer, SnapshotCue* cue);
Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             const RecordObserver& observer);

}  // namespace prof
