#include "recorder/recorder.h"

#include "base/units.h"
#include "perfdata/sampled_binaries.h"
#include "recorder/file_stage.h"
#include "recorder/present_locks.h"
#include "recorder/tracer.h"
#include "recorder/wall_watch.h"

namespace prof {
namespace {

constexpr u64 kProgressIntervalNs = 250 * kNsPerMs;

class FileSink : public RecordingSink {
 public:
  FileSink(Supervisor& supervisor, OutputFile& output, Writer& writer, std::unique_ptr<Tracer> tracer,
           RecordListener& listener, SnapshotCue* cue, SampleMaker* maker, const RecordOptions& options,
           const Roots& roots)
      : supervisor_(supervisor),
        output_(output),
        writer_(writer),
        tracer_(std::move(tracer)),
        listener_(listener),
        cue_(cue),
        maker_(maker),
        roots_(roots),
        takes_snapshots_(options.sampling.snapshot) {
    if (options.sampling.wall) wall_.emplace(session_, supervisor.tracker(), options, roots);
    if (takes_snapshots_) session_.run.on_snapshot([this] { return snapshot("the control channel asked"); });
    // A failure is the writer's too, and so reaches the lanes.
    supervisor.tracker().store_names_early([&writer](auto names) { static_cast<void>(writer.attach(names)); });
  }

  std::unique_ptr<RecordConsumer> make_stage(RingFamily family) override {
    auto file = std::make_unique<FileStage>(writer_);
    if (tracer_ && family == kSideBandRings) return tracer_->make_stage(std::move(file));
    if (maker_ != nullptr && family == kSampleRings) return maker_->make_stage(std::move(file));
    return file;
  }
  Status take_description(Bytes records) override { return writer_.write_records(records); }
  Status tracking_started() override { return tracer_ ? tracer_->name_running_threads(roots_) : Status(); }

  void run_started() override {
    started_ns_ = monotonic_ns();
    if (const Status named = output_.publish(); !named) listener_.notice({named.error().message, named.error().remedy});
  }

  // A round would promise that nothing older is to come, and a trace may be written long after its time.
  Status finish_round() override { return tracer_ ? Status() : writer_.finish_round(); }

  Status before_wait(Wait& wait) override {
    if (wall_ && !wall_->has_begun() && session_.run.started_ns()) {
      const std::vector<Attachment> opening = wall_->begin();
      PROF_TRY(writer_.attach(opening));
      PROF_TRY(writer_.attach(find_present_locks(opening, supervisor_.tracker(), session_.opened[0].attr.clockid)));
      supervisor_.warn(wall_->notices());
    }
    progress_at_ns_ = listener_.wants_progress() ? monotonic_ns() + kProgressIntervalNs : Wait::kForever;
    wait.until(progress_at_ns_);
    if (cue_ != nullptr) PROF_TRY(cue_->before_wait(wait));
    if (maker_ != nullptr) PROF_TRY(maker_->before_wait(wait));
    wait.polled.push_back({tracer_ ? tracer_->failure_descriptor() : -1, POLLIN});
    return {};
  }

  Status after_wait(Wait& wait) override {
    wait.is_last |= wait.polled.back().revents != 0;
    if (maker_ != nullptr) PROF_TRY(maker_->after_wait(wait));
    if (wait.is_last) return {};
    std::optional<std::string> reason = cue_ != nullptr ? cue_->after_wait(wait) : std::nullopt;
    if (!reason && wait.signalled && takes_snapshots_) reason = "SIGUSR2 came";
    if (reason) PROF_TRY(snapshot(*reason));
    if (monotonic_ns() >= progress_at_ns_) listener_.progress(progress(monotonic_ns() - started_ns_));
    return {};
  }

  void stopping() override {
    measured_ns_ = session_.run.started_ns() ? monotonic_ns() - *session_.run.started_ns() : 0;
    if (maker_ != nullptr) maker_->stopping();
    if (wall_) wall_->end();
  }

  Status finish(const Closing& closing) override {
    Status closed = close_file(closing);
    if (!closed && !output_.is_stream())
      closed.error().remedy = "recording stopped there; 'prof report' reads what was written before";
    return closed;
  }

  // Once the run is over.
  Result<RecordOutcome> conclude(int exit_status) {
    if (const std::optional<Notice> notice = PROF_TRY(output_.confirm())) listener_.notice(*notice);
    const Losses of_trace{.trace_gaps = tracer_ ? tracer_->gaps() : 0, .rings_shrunk = session_.metadata.rings_shrunk};
    for (const Notice& notice : explain_losses(of_trace, 0)) listener_.loss(notice);
    return RecordOutcome{output_.path(), progress(measured_ns_), exit_status};
  }

 private:
  RecordProgress progress(u64 elapsed_ns) {
    return {supervisor_.totals(), writer_.size(), elapsed_ns, tracer_ ? std::optional(tracer_->bytes()) : std::nullopt};
  }

  Status snapshot(std::string_view reason) {
    const u64 before = tracer_->bytes();
    PROF_TRY(tracer_->snapshot());
    listener_.notice({fmt::format("{}: took a snapshot of {}", reason, format_size(tracer_->bytes() - before))});
    return {};
  }

  Status close_file(const Closing& closing) {
    if (tracer_) PROF_TRY(tracer_->finish());
    PROF_TRY(Status(closing.drained));
    PROF_TRY(writer_.write_records(closing.loss_records));
    Tracker& tracker = supervisor_.tracker();
    UsedPlaces used = tracker.used_places();
    session_.metadata.sample_times = supervisor_.totals().sample_times;
    if (wall_) PROF_TRY(writer_.attach(wall_->finish(used, session_.metadata.sample_times)));
    const std::vector<Attachment> names = tracker.name(used);
    PROF_TRY(writer_.attach(names));
    list_sampled_binaries(names, session_.metadata);
    supervisor_.warn(tracker.take_notices());
    return writer_.finish(session_.metadata);
  }

  Supervisor& supervisor_;
  Session& session_ = supervisor_.session();
  OutputFile& output_;
  Writer& writer_;
  const std::unique_ptr<Tracer> tracer_;  // null without a hardware trace
  RecordListener& listener_;
  SnapshotCue* const cue_;
  SampleMaker* const maker_;
  const Roots& roots_;
  const bool takes_snapshots_;
  std::optional<WallWatch> wall_;
  u64 started_ns_ = 0;
  u64 progress_at_ns_ = 0;
  u64 measured_ns_ = 0;
};

}  // namespace

Result<RecordOutcome> record(Session& session, const RecordOptions& options, const Roots& roots,
                             RecordListener& listener, SnapshotCue* cue, SampleMaker* maker) {
  OutputFile output = PROF_TRY(OutputFile::create(options.output));
  const std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, session.metadata, options.compression_level));
  Supervisor supervisor(session, roots, Supervisor::Past::Kept, listener);
  if (maker != nullptr) PROF_TRY(writer->attach(maker->begin(supervisor)));
  std::unique_ptr<Tracer> tracer;
  if (session.trace) tracer = PROF_TRY(Tracer::start(session, *writer, options.sampling.snapshot_bytes));
  auto sink =
      std::make_unique<FileSink>(supervisor, output, *writer, std::move(tracer), listener, cue, maker, options, roots);
  FileSink& file = *sink;
  PROF_TRY(supervisor.start(std::move(sink)));
  return file.conclude(PROF_TRY(supervisor.run()).exit_status);
}

Result<RecordOutcome> record(const RecordOptions& options, Kernel& kernel, const Roots& roots,
                             RecordListener& listener) {
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, kernel, roots));
  return record(*session, options, roots, listener, nullptr);
}

}  // namespace prof
