#include "capture/recorder.h"

#include "base/units.h"
#include "capture/already_running.h"
#include "capture/file_stage.h"
#include "capture/pipeline.h"
#include "capture/session.h"
#include "capture/stack_stage.h"

namespace prof {
namespace {

constexpr u64 kProgressIntervalNs = 250 * kNsPerMs;
// How long stacks may go on being cut by a small copy before the large one is back.
constexpr u64 kCopySizeReactionNs = 40 * kNsPerMs;

class Recorder {
 public:
  Recorder(Session& session, OutputFile& output, Writer& writer, const RecordObserver& observer, const Roots& roots,
           bool keep_stacks)
      : session_(session),
        output_(output),
        writer_(writer),
        observer_(observer),
        tracker_(session.metadata, roots),
        stacks_(session.opened, tracker_, copy_size_, keep_stacks) {}

  Status start(const Roots& roots) {
    Pipeline::Stages stages{[this](RingFamily family) { return make_stages(family); },
                            [this] { return finish_round(); }};
    if (session_.events.events().size() > session_.opened.size()) stages.sample_patience_ns = kCopySizeReactionNs;
    pipeline_ = PROF_TRY(Pipeline::start(session_.events.rings(), std::move(stages)));
    PROF_TRY(session_.events.start_tracking());
    const AlreadyRunning running = describe_already_running(session_.opened.all().back(), session_.target, roots);
    PROF_TRY(writer_.write_records(tracker_.add_already_running(running.records)));
    warn(running.notices);
    pipeline_->allow_rounds();

    PROF_TRY(session_.run.start(session_.events));
    started_ns_ = monotonic_ns();
    if (const Status named = output_.publish(); !named) observer_.notice({named.error().message, named.error().remedy});
    return {};
  }

  // Until the run is over, or the file cannot be written.
  Status wait() {
    pollfd failure{pipeline_->failure_descriptor(), POLLIN};
    for (;;) {
      std::optional<u64> deadline_ns;
      if (observer_.progress) deadline_ns = monotonic_ns() + kProgressIntervalNs;
      const Run::Wake wake = PROF_TRY(session_.run.wait(deadline_ns, {&failure, 1}));
      if (wake == Run::Wake::Ended || wake == Run::Wake::Ready) return {};
      if (wake == Run::Wake::Deadline)
        observer_.progress({tally_.totals(), writer_.size(), monotonic_ns() - started_ns_});
    }
  }

  // The file is finished before the command is waited for, which may be slow to end.
  Result<RecordOutcome> finish() {
    session_.events.stop();
    const Status closed = close_file();
    const RunOutcome outcome = session_.run.finish();
    if (!closed) {
      Error error = closed.error();
      if (!output_.is_stream()) error.remedy = "recording stopped there; 'prof report' reads what was written before";
      return fail(std::move(error));
    }
    return RecordOutcome{output_.path(), {tally_.totals(), writer_.size(), outcome.measured_ns}, outcome.exit_status};
  }

 private:
  std::unique_ptr<RecordConsumer> make_stages(RingFamily family) {
    std::unique_ptr<RecordConsumer> last = tally_.make_stage(family, std::make_unique<FileStage>(writer_));
    return family == kSideBandRings ? tracker_.make_stage(std::move(last)) : stacks_.make_stage(std::move(last));
  }

  Status finish_round() {
    copy_size_.confirm();
    tracker_.finish_round();
    return writer_.finish_round();
  }

  void warn(std::span<const Notice> notices) {
    for (const Notice& notice : notices) {
      observer_.notice(notice);
      session_.metadata.notices.push_back(notice);
    }
  }

  Status close_file() {
    PROF_TRY(pipeline_->finish());
    PROF_TRY(writer_.write_records(tally_.close(session_.events)));
    PROF_TRY(writer_.attach(tracker_.name(stacks_.used_places())));
    warn(vanished_cgroups(session_.events));
    warn(explain_unsampled_time(session_.events, tally_.totals()));
    session_.metadata.sample_times = tally_.totals().sample_times;
    return writer_.finish(session_.metadata);
  }

  Session& session_;
  OutputFile& output_;
  Writer& writer_;
  const RecordObserver& observer_;
  Tally tally_{session_.opened};
  CopySize copy_size_{session_.events};
  Tracker tracker_;
  StackStages stacks_;
  u64 started_ns_ = 0;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace

Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             const RecordObserver& observer) {
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, kernel, roots));
  OutputFile output = PROF_TRY(OutputFile::create(options.output));
  const std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, session->metadata, options.compression_level));
  for (const Notice& notice : session->metadata.notices) observer.notice(notice);

  Recorder recorder(*session, output, *writer, observer, roots, options.sampling.keep_stacks);
  PROF_TRY(recorder.start(roots));
  const Status waited = recorder.wait();
  Result<RecordOutcome> outcome = recorder.finish();
  return waited ? outcome : fail(waited.error());
}

}  // namespace prof
