// Records a session's hardware trace: all of it as it comes, or a snapshot when asked.
#pragma once

#include <deque>
#include <thread>

#include "pipeline/consumer.h"
#include "recorder/trace_ring.h"
#include "session/session.h"

namespace prof {

class Tracer {
 public:
  // For a session that has a trace, before its events start. Both arguments must outlive the tracer.
  static Result<std::unique_ptr<Tracer>> start(Session& session, Writer& writer, std::optional<u64> snapshot_bytes);
  ~Tracer() { end_threads(); }

  // Readable once the trace cannot be written.
  int failure_descriptor() const { return failure_.get(); }

  // A snapshot's ring has no room for the kernel to say which thread the trace began with, and a busy thread may
  // never be switched. So a launched command is found by its exec, in this stage of the side band's lane,
  std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next);
  // and other threads in procfs. Call this once context switches are being recorded.
  Status name_running_threads(const Roots& roots);

  Status snapshot();
  // Call once the events are stopped. Takes the rest of the trace, or the last snapshot.
  Status finish();

  u64 bytes() const { return output_.bytes; }
  u64 gaps() const { return output_.gaps; }

 private:
  class ExecStage;

  Tracer(Session& session, Writer& writer, std::optional<u64> snapshot_bytes);
  Status name_first_thread(int cpu, TargetThread thread);
  Status start_threads();
  Status stream(size_t first, size_t end);
  void end_threads();

  const Target& target_;
  const bool takes_snapshots_;
  const u64 snapshot_bytes_;
  const Fd stop_;
  const Fd failure_;
  TraceOutput output_;
  std::deque<TraceRing> rings_;
  std::deque<Status> statuses_;  // by thread
  std::vector<std::thread> threads_;
};

}  // namespace prof
