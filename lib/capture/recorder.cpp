#include "capture/recorder.h"

#include "base/units.h"
#include "capture/file_stage.h"
#include "capture/sampler.h"
#include "capture/tracer.h"
#include "capture/wall_watch.h"

namespace prof {
namespace {

constexpr u64 kProgressIntervalNs = 250 * kNsPerMs;

class Recorder {
 public:
  Recorder(Session& session, OutputFile& output, Writer& writer, const RecordObserver& observer, const Roots& roots,
           const RecordOptions& options)
      : session_(session),
        output_(output),
        writer_(writer),
        observer_(observer),
        roots_(roots),
        options_(options.sampling),
        sampler_(session, roots, {.keep_copies = options_.keep_stacks}, observer.notice) {
    if (options_.wall) wall_.emplace(session, sampler_.tracker(), options, roots);
  }

  Status start() {
    if (session_.trace) tracer_ = PROF_TRY(Tracer::start(session_, writer_, options_.snapshot_bytes));
    if (options_.snapshot) session_.run.on_snapshot([this] { return snapshot("the control channel asked"); });
    // A failure is the writer's too, and so reaches the lanes.
    sampler_.tracker().store_names_early([&writer = writer_](auto names) { static_cast<void>(writer.attach(names)); });
    PROF_TRY(sampler_.start({
        .make_stage = [this](RingFamily family) { return make_stage(family); },
        .already_running = [this](Bytes records) { return writer_.write_records(records); },
        // A round would promise that nothing older is to come, and a trace may be written long after its time.
        .finish_round = [this] { return tracer_ ? Status() : writer_.finish_round(); },
        .tracking_started = [this] { return tracer_ ? tracer_->name_running_threads(roots_) : Status(); },
    }));
    started_ns_ = monotonic_ns();
    if (const Status named = output_.publish(); !named) observer_.notice({named.error().message, named.error().remedy});
    return {};
  }

  // Until the run is over, or the file cannot be written.
  Status wait(SnapshotCue* cue) {
    while (cue == nullptr || !cue->is_spent()) {
      if (wall_ && !wall_->has_begun() && session_.run.started_ns()) {
        PROF_TRY(writer_.attach(wall_->begin()));
        sampler_.warn(wall_->notices());
      }
      sampler_.warn(sampler_.tracker().take_notices());
      std::vector<pollfd> polled{{sampler_.failure_descriptor(), POLLIN},
                                 {tracer_ ? tracer_->failure_descriptor() : -1, POLLIN}};
      u64 deadline_ns = observer_.progress ? monotonic_ns() + kProgressIntervalNs : ~u64{0};
      // With -D, nothing is armed until there is a trace.
      const bool cued = cue != nullptr && session_.run.started_ns();
      if (cued) deadline_ns = std::min(deadline_ns, PROF_TRY(cue->prepare(polled)));
      const Run::Wake wake = PROF_TRY(session_.run.wait(deadline_ns, polled));
      if (wake == Run::Wake::Ended || polled[0].revents != 0 || polled[1].revents != 0) break;

      const bool signalled = wake == Run::Wake::Sigusr2 && options_.snapshot;
      std::optional<std::string> reason = cued ? cue->check(std::span(polled).subspan(2), signalled) : std::nullopt;
      if (signalled && !reason) reason = "SIGUSR2 came";
      if (reason) PROF_TRY(snapshot(*reason));
      if (wake == Run::Wake::Deadline && observer_.progress) observer_.progress(progress(monotonic_ns() - started_ns_));
    }
    return {};
  }

  // The file is finished before the command is waited for, which may be slow to end.
  Result<RecordOutcome> finish(const Status& waited) {
    const u64 measured_ns = session_.run.started_ns() ? monotonic_ns() - *session_.run.started_ns() : 0;
    const Status closed = close_file();
    if (!waited) return session_.run.abandon(waited.error());
    if (!closed) {
      Error error = closed.error();
      if (!output_.is_stream()) error.remedy = "recording stopped there; 'prof report' reads what was written before";
      return session_.run.abandon(std::move(error));
    }
    const RunOutcome outcome = session_.run.finish();
    if (const std::optional<Notice> notice = PROF_TRY(output_.confirm())) observer_.notice(*notice);
    return RecordOutcome{output_.path(), progress(measured_ns), outcome.exit_status};
  }

 private:
  std::unique_ptr<RecordConsumer> make_stage(RingFamily family) {
    auto file = std::make_unique<FileStage>(writer_);
    if (tracer_ && family == kSideBandRings) return tracer_->make_stage(std::move(file));
    return file;
  }

  RecordProgress progress(u64 elapsed_ns) {
    RecordProgress now{sampler_.totals(), writer_.size(), elapsed_ns};
    if (!tracer_) return now;
    now.trace_bytes = tracer_->bytes();
    now.totals.lost.trace_gaps = tracer_->gaps();
    return now;
  }

  Status snapshot(std::string_view reason) {
    const u64 before = tracer_->bytes();
    PROF_TRY(tracer_->snapshot());
    observer_.notice({fmt::format("{}: took a snapshot of {}", reason, format_size(tracer_->bytes() - before))});
    return {};
  }

  Status close_file() {
    if (wall_) wall_->end();
    const Status sampled = sampler_.stop();
    sampler_.tracker().stop();
    if (tracer_) PROF_TRY(tracer_->finish());
    PROF_TRY(Status(sampled));
    PROF_TRY(writer_.write_records(sampler_.close_tally()));
    UsedPlaces used = sampler_.used_places();
    session_.metadata.sample_times = sampler_.tally().totals().sample_times;
    if (wall_) PROF_TRY(writer_.attach(wall_->finish(used, session_.metadata.sample_times)));
    PROF_TRY(writer_.attach(sampler_.tracker().name(used)));
    sampler_.warn(sampler_.tracker().take_notices());
    sampler_.warn(vanished_cgroups(session_));
    sampler_.warn(explain_unsampled_time(session_.events, sampler_.tally().totals()));
    return writer_.finish(session_.metadata);
  }

  Session& session_;
  OutputFile& output_;
  Writer& writer_;
  const RecordObserver& observer_;
  const Roots& roots_;
  const SamplingOptions& options_;
  u64 started_ns_ = 0;
  std::unique_ptr<Tracer> tracer_;
  Sampler sampler_;
  std::optional<WallWatch> wall_;
};

}  // namespace

Result<RecordOutcome> record(Session& session, const RecordOptions& options, const Roots& roots,
                             const RecordObserver& observer, SnapshotCue* cue) {
  OutputFile output = PROF_TRY(OutputFile::create(options.output));
  const std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, session.metadata, options.compression_level));
  for (const Notice& notice : session.metadata.notices) observer.notice(notice);

  Recorder recorder(session, output, *writer, observer, roots, options);
  PROF_TRY(recorder.start());
  return recorder.finish(recorder.wait(cue));
}

Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             const RecordObserver& observer) {
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, kernel, roots));
  return record(*session, options, roots, observer, nullptr);
}

}  // namespace prof
