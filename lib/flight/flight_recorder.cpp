#include "flight/flight_recorder.h"

#include "base/units.h"
#include "flight/capture_writer.h"
#include "flight/memory_watch.h"
#include "flight/residence.h"

namespace prof {
namespace {

// A firing may be seen late on a stalled machine, and its samples take a moment to arrive.
constexpr u64 kLatenessNs = 3 * kNsPerSecond;
constexpr u64 kCommandCheckNs = 100 * kNsPerMs;
// A sample with a chain of 60 frames.
constexpr u64 kRoomPerSample = 544;
constexpr u64 kSmallestHistory = u64{1} << 20;
constexpr u64 kLargestDefaultHistory = u64{128} << 20;

u64 history_bytes(const Session& session, const FlightOptions& flight) {
  if (flight.history_bytes) return *flight.history_bytes;
  u64 rate = 0;
  for (const RecordedEvent& event : session.opened.all()) rate += is_dummy(event.attr) ? 0 : expected_rate(event.attr);
  const u64 seconds = (flight.before_ns + flight.after_ns + kLatenessNs) / kNsPerSecond + 1;
  const double bytes =
      static_cast<double>(rate * session.target.cpus.size()) * static_cast<double>(seconds * kRoomPerSample);
  return static_cast<u64>(std::clamp<double>(bytes, kSmallestHistory, kLargestDefaultHistory));
}

}  // namespace

// It goes round three states: armed; fired, while the samples after the firing are taken; and cooling down.
class FlightRecorder::HistorySink : public RecordingSink {
 public:
  HistorySink(Supervisor& supervisor, FlightRecorder& owner, Role role)
      : supervisor_(supervisor),
        role_(role),
        flight_(owner.flight_),
        clock_(owner.record_.sampling.clock),
        triggers_(owner.triggers_),
        files_(owner.files_),
        outcome_(owner.outcome_),
        memory_(owner.roots_, session_.cgroups, flight_.before_ns),
        history_(stored_, history_bytes(session_, flight_)),
        writer_(supervisor, stored_, history_, owner.record_.compression_level) {}

  std::unique_ptr<RecordConsumer> make_stage(RingFamily family) override {
    return make_history_stage(history_, family == kSideBandRings);
  }

  void run_started() override {
    release_free_memory();
    memory_.start_over();
  }

  Status before_wait(Wait& wait) override {
    if (role_ == Role::Alone) PROF_TRY(Status(room_));
    if (Status watched = is_spent_ ? Status() : triggers_.before_wait(wait, episode_.has_value(), purpose_); !watched) {
      if (role_ == Role::Alone) return watched;
      listener_.loss({watched.error().message, "there will be no more captures; sampling goes on"});
      triggers_.disarm();
      is_spent_ = true;
    }
    for (const Notice& notice : files_.reap()) listener_.loss(notice);
    if (files_.has_running_commands()) wait.until(monotonic_ns() + kCommandCheckNs);
    return {};
  }

  Status after_wait(Wait& wait) override {
    if (std::optional<Firing> firing = triggers_.after_wait(wait)) {
      fire(std::move(*firing));
    } else if (wait.signalled) {
      ignore_signal();
    }
    // The first round seen after the window's end may have finished before it, and the second may have begun before.
    if (wait.woken && episode_ && monotonic_ns() >= triggers_.fired_ns() + flight_.after_ns &&
        ++rounds_since_window_ == 3)
      write_capture();
    is_spent_ |= outcome_.captures == flight_.max_captures;
    wait.is_last |= is_spent_ && role_ == Role::Alone;
    return {};
  }

  void stopping() override {
    triggers_.disarm();
    const u64 now_ns = clock_ns(clock_);
    if (episode_)
      episode_->held_after_ns = std::min(flight_.after_ns, now_ns - std::min(now_ns, episode_->firing.time_ns));
  }

  Status finish(const Closing& /*closing*/) override {
    if (episode_) write_capture();
    return {};
  }

  u64 needs_past_since_ns() const override {
    const u64 fired_ns = fired_ns_;
    const u64 from_ns = fired_ns != 0 ? fired_ns : clock_ns(clock_);
    return from_ns - std::min(from_ns, flight_.before_ns + kLatenessNs);
  }

  Status finish_round() override {
    if (fired_ns_ != 0) supervisor_.wake();
    return {};
  }

  u64 keep_up() override {
    const std::lock_guard lock(memory_mutex_);
    memory_.update();
    return memory_.next_update_ns();
  }

 private:
  void ignore_signal() {
    if (!wants_sigusr2(flight_.triggers)) return listener_.notice({"SIGUSR2 is ignored without --trigger signal"});
    if (is_spent_) return listener_.notice({"SIGUSR2 is ignored, as there will be no more captures"});
    if (std::exchange(told_of_cooldown_, true)) return;
    listener_.notice({"SIGUSR2 is ignored until the cooldown is over and the last capture is written"});
  }

  void fire(Firing firing) {
    fired_ns_ = firing.time_ns;
    history_.hold(firing.time_ns - std::min(firing.time_ns, flight_.before_ns));
    const u64 monotonic_fired_ns = triggers_.fired_ns();
    const u64 sampled_ns = monotonic_fired_ns - std::min(monotonic_fired_ns, *session_.run.started_ns());
    rounds_since_window_ = 0;
    told_of_cooldown_ = false;
    episode_ = {.firing = std::move(firing),
                .wall_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - monotonic_fired_ns),
                .before_ns = flight_.before_ns,
                .after_ns = flight_.after_ns,
                .held_before_ns = std::min(flight_.before_ns, sampled_ns),
                .held_after_ns = flight_.after_ns,
                .memory = memory_snapshot()};
    listener_.notice({describe_firing(episode_->firing)});
  }

  MemoryState memory_snapshot() {
    const std::lock_guard lock(memory_mutex_);
    return memory_.snapshot();
  }

  Result<WrittenCapture> write_file(Episode episode) {
    OutputFile output = PROF_TRY(files_.create(episode.wall_ns));
    return writer_.write(output, std::move(episode));
  }

  void write_capture() {
    const Result<WrittenCapture> written = write_file(std::move(*episode_));
    episode_.reset();
    history_.release();
    fired_ns_ = 0;
    release_free_memory();
    if (!written) {
      ++outcome_.failed_captures;
      return listener_.loss({written.error().message, "this capture is lost; the recorder goes on, and will exit 1"});
    }
    ++outcome_.captures;
    listener_.notice({fmt::format("wrote {}: {}, {}", written->path, count_of(written->samples, "sample"),
                                  format_size(written->bytes))});
    for (const Notice& notice : written->shortfalls) listener_.notice(notice);
    for (const Notice& notice : files_.add(written->path)) listener_.loss(notice);
    room_ = files_.check_room_for_next(written->bytes);
  }

  Supervisor& supervisor_;
  const Session& session_ = supervisor_.session();
  RecordingListener& listener_ = supervisor_.listener();
  const Role role_;
  const FlightOptions& flight_;
  const clockid_t clock_;
  const EventTable stored_{session_.metadata.events};
  TriggerWatch& triggers_;
  CaptureFiles& files_;
  FlightOutcome& outcome_;
  std::mutex memory_mutex_;  // for the next, which the upkeep thread shares
  MemoryWatch memory_;
  History history_;
  CaptureWriter writer_;
  const std::string purpose_ = fmt::format("with {} of history", format_size(history_.size()));

  bool is_spent_ = false;  // it will not be armed again
  bool told_of_cooldown_ = false;
  Status room_;                     // for another capture
  std::optional<Episode> episode_;  // fired, and not yet written
  std::atomic<u64> fired_ns_ = 0;   // its time, for the lanes
  int rounds_since_window_ = 0;
};

Status plan_to_be_left_running(RecordOptions& record, u64 frequency) {
  SamplingOptions& sampling = record.sampling;
  if (sampling.keep_stacks)
    return fail_usage("--keep-stacks cannot go with --trigger", "the history holds call chains");
  // Only a clock says how long a stall took, and it does not hold one of the PMU's counters for months.
  if (record.measurement.events.empty() && !sampling.wall) record.measurement.events = {{"cpu-clock"}};
  sampling.default_frequency = frequency;
  sampling.left_running = true;
  sampling.all_cgroups |= record.measurement.target.all_cpus;  // to say which cgroup stalled
  record.measurement.run.catch_sigusr2 = true;
  return {};
}

Result<std::unique_ptr<FlightRecorder>> FlightRecorder::open(Session& session, const RecordOptions& record,
                                                             const FlightOptions& flight, const Roots& roots,
                                                             RecordingListener& listener) {
  TriggerWatch triggers = PROF_TRY(TriggerWatch::open(session, flight, record.sampling.clock, roots, listener));
  return std::unique_ptr<FlightRecorder>(new FlightRecorder(std::move(triggers), record, flight, roots, listener));
}

Result<std::unique_ptr<RecordingSink>> FlightRecorder::make_sink(Supervisor& supervisor, Role role) {
  if (role == Role::Alone) PROF_TRY(files_.check());
  std::unique_ptr<RecordingSink> sink = std::make_unique<HistorySink>(supervisor, *this, role);
  supervisor.warn(stay_resident());
  return sink;
}

// The commands are the user's, and may go on without prof.
FlightOutcome FlightRecorder::conclude() {
  for (const u64 end_ns = monotonic_ns() + 10 * kNsPerSecond;
       files_.has_running_commands() && monotonic_ns() < end_ns;) {
    ::poll(nullptr, 0, 10);
    for (const Notice& notice : files_.reap()) listener_.loss(notice);
  }
  return outcome_;
}

Result<FlightOutcome> run_flight_recorder(RecordOptions record, const FlightOptions& flight, Kernel& kernel,
                                          const Roots& roots, RecordingListener& listener) {
  PROF_TRY(plan_to_be_left_running(record, FlightOptions::kDefaultFrequency));
  const std::unique_ptr<Session> session = PROF_TRY(open_session(record, kernel, roots));
  const auto recorder = PROF_TRY(FlightRecorder::open(*session, record, flight, roots, listener));
  Supervisor supervisor(*session, roots, Supervisor::Past::Forgotten, listener);
  std::unique_ptr<RecordingSink> sink = PROF_TRY(recorder->make_sink(supervisor, FlightRecorder::Role::Alone));
  PROF_TRY(supervisor.start(std::move(sink)));
  const Result<RunOutcome> ran = supervisor.run();
  FlightOutcome outcome = recorder->conclude();
  if (!ran) return fail(ran.error());
  outcome.exit_status = outcome.failed_captures != 0 ? 1 : ran->exit_status;
  return outcome;
}

}  // namespace prof
