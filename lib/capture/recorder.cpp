#include "capture/recorder.h"

#include "base/units.h"
#include "capture/file_stage.h"
#include "capture/sampler.h"

namespace prof {
namespace {

constexpr u64 kProgressIntervalNs = 250 * kNsPerMs;

class Recorder {
 public:
  Recorder(Session& session, OutputFile& output, Writer& writer, const RecordObserver& observer, const Roots& roots,
           bool keep_stacks)
      : session_(session),
        output_(output),
        writer_(writer),
        observer_(observer),
        sampler_(session, roots, {.keep_copies = keep_stacks}, observer.notice) {}

  Status start() {
    PROF_TRY(sampler_.start({[this](RingFamily /*family*/) { return std::make_unique<FileStage>(writer_); },
                             [this](Bytes records) { return writer_.write_records(records); },
                             [this] { return writer_.finish_round(); }}));
    started_ns_ = monotonic_ns();
    if (const Status named = output_.publish(); !named) observer_.notice({named.error().message, named.error().remedy});
    return {};
  }

  // Until the run is over, or the file cannot be written.
  Status wait() {
    pollfd failure{sampler_.failure_descriptor(), POLLIN};
    for (;;) {
      std::optional<u64> deadline_ns;
      if (observer_.progress) deadline_ns = monotonic_ns() + kProgressIntervalNs;
      const Run::Wake wake = PROF_TRY(session_.run.wait(deadline_ns, {&failure, 1}));
      if (wake == Run::Wake::Ended || wake == Run::Wake::Ready) return {};
      if (wake == Run::Wake::Deadline)
        observer_.progress({sampler_.tally().totals(), writer_.size(), monotonic_ns() - started_ns_});
    }
  }

  // The file is finished before the command is waited for, which may be slow to end.
  Result<RecordOutcome> finish() {
    const Status closed = close_file();
    const RunOutcome outcome = session_.run.finish();
    if (!closed) {
      Error error = closed.error();
      if (!output_.is_stream()) error.remedy = "recording stopped there; 'prof report' reads what was written before";
      return fail(std::move(error));
    }
    return RecordOutcome{
        output_.path(), {sampler_.tally().totals(), writer_.size(), outcome.measured_ns}, outcome.exit_status};
  }

 private:
  Status close_file() {
    PROF_TRY(sampler_.stop());
    PROF_TRY(writer_.write_records(sampler_.tally().close(session_.events)));
    PROF_TRY(writer_.attach(sampler_.tracker().name(sampler_.used_places())));
    sampler_.warn(vanished_cgroups(session_.events));
    sampler_.warn(explain_unsampled_time(session_.events, sampler_.tally().totals()));
    session_.metadata.sample_times = sampler_.tally().totals().sample_times;
    return writer_.finish(session_.metadata);
  }

  Session& session_;
  OutputFile& output_;
  Writer& writer_;
  const RecordObserver& observer_;
  u64 started_ns_ = 0;
  Sampler sampler_;
};

}  // namespace

Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             const RecordObserver& observer) {
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, kernel, roots));
  OutputFile output = PROF_TRY(OutputFile::create(options.output));
  const std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, session->metadata, options.compression_level));
  for (const Notice& notice : session->metadata.notices) observer.notice(notice);

  Recorder recorder(*session, output, *writer, observer, roots, options.sampling.keep_stacks);
  PROF_TRY(recorder.start());
  const Status waited = recorder.wait();
  Result<RecordOutcome> outcome = recorder.finish();
  return waited ? outcome : fail(waited.error());
}

}  // namespace prof
