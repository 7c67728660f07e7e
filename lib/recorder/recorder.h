// One run of `prof record`, from the options to the finished file.
#pragma once

#include "capture/supervisor.h"

namespace prof {

struct RecordProgress {
  Totals totals;
  u64 file_bytes = 0;
  u64 elapsed_ns = 0;
  std::optional<u64> trace_bytes;  // none without a hardware trace
};

class RecordListener : public RecordingListener {
 public:
  virtual bool wants_progress() const = 0;
  // A few times a second.
  virtual void progress(const RecordProgress& now) = 0;
};

struct RecordOutcome {
  std::string path;
  RecordProgress final;
  int exit_status = 0;
};

// Something that asks for snapshots of a trace, from the supervisor's loop.
class SnapshotCue {
 public:
  virtual ~SnapshotCue() = default;
  virtual Status before_wait(Wait& wait) = 0;
  // The reason for a snapshot, if there is one.
  virtual std::optional<std::string> after_wait(Wait& wait) = 0;
};

// Something beside the events that causes samples while the run lasts. Its functions are called as a sink's are.
class SampleMaker {
 public:
  virtual ~SampleMaker() = default;
  // Before the lanes are made. Gives what the file must say of its samples.
  virtual std::vector<Attachment> begin(Supervisor& supervisor) = 0;
  // The last before the file, in a lane of samples.
  virtual std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next) = 0;
  virtual Status before_wait(Wait& wait) = 0;
  virtual Status after_wait(Wait& wait) = 0;
  virtual void stopping() = 0;
};

// `cue` and `maker` may be null.
Result<RecordOutcome> record(Session& session, const RecordOptions& options, const Roots& roots,
                             RecordListener& listener, SnapshotCue* cue, SampleMaker* maker = nullptr);
Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             RecordListener& listener);

}  // namespace prof
