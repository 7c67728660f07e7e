#include "flight/flight_recorder.h"

#include <sys/eventfd.h>

#include "base/units.h"
#include "flight/capture_files.h"
#include "flight/capture_writer.h"
#include "flight/chores.h"
#include "flight/residence.h"

namespace prof {
namespace {

constexpr u64 kNoDeadline = ~u64{0};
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

// It goes round three states: armed; fired, while the samples after the firing are taken; and cooling down.
class FlightRecorder {
 public:
  FlightRecorder(Session& session, Triggers triggers, const RecordOptions& record, const FlightOptions& flight,
                 const Roots& roots, const FlightObserver& observer)
      : session_(session),
        flight_(flight),
        observer_(observer),
        clock_(record.sampling.clock),
        triggers_(std::move(triggers)),
        files_(record.output, flight),
        memory_(roots, session.cgroups, flight.before_ns),
        history_(stored_, history_bytes(session, flight)),
        writer_(session, stored_, history_, record.compression_level),
        sampler_(session, roots, {.note_places = false}, observer.warning) {}

  Result<FlightOutcome> run() {
    PROF_TRY(start());
    const Status watched = watch();
    triggers_.disarm();
    const u64 stopped_ns = clock_ns(clock_);
    const Status stopped = sampler_.stop();
    if (episode_) {
      episode_->held_after_ns = std::min(flight_.after_ns, stopped_ns - std::min(stopped_ns, episode_->firing.time_ns));
      write_capture();
    }
    if (stopped && watched) outcome_.exit_status = session_.run.finish().exit_status;
    wait_for_commands();
    if (!stopped || !watched) return session_.run.abandon(stopped ? watched.error() : stopped.error());
    return outcome_;
  }

 private:
  Status start() {
    if (!round_finished_) return fail_errno(errno, "cannot start the recorder's threads");
    PROF_TRY(files_.check());
    sampler_.warn(triggers_.take_notices());
    sampler_.warn(stay_resident());
    PROF_TRY(
        sampler_.start({[this](RingFamily family) { return make_history_stage(history_, family == kSideBandRings); },
                        [](Bytes /*records*/) { return Status(); }, [this] { return finish_round(); },
                        [this] { return needed_since_ns(); }}));
    release_free_memory();
    memory_.start_over();
    chores_ = PROF_TRY(Chores::start(memory_, sampler_.tracker()));
    rearm_at_ns_ = 0;
    return {};
  }

  // These two run on a lane's thread.
  Status finish_round() {
    if (fired_ns_ != 0) ::eventfd_write(round_finished_.get(), 1);
    return {};
  }
  u64 needed_since_ns() const {
    const u64 fired_ns = fired_ns_;
    const u64 from_ns = fired_ns != 0 ? fired_ns : clock_ns(clock_);
    return from_ns - std::min(from_ns, flight_.before_ns + kLatenessNs);
  }

  Status watch() {
    while (outcome_.captures != flight_.max_captures) {
      PROF_TRY(Status(room_));
      PROF_TRY(do_what_is_due());
      std::vector<pollfd> polled{{sampler_.failure_descriptor(), POLLIN}, {round_finished_.get(), POLLIN}};
      for (const pollfd& source : triggers_.descriptors()) polled.push_back(source);
      const Run::Wake wake = PROF_TRY(session_.run.wait(next_deadline_ns(), polled));
      const std::span<pollfd> sources = std::span(polled).subspan(2);
      check_sources(sources);
      if (wake == Run::Wake::Sigusr2) take_signal();
      if (polled[1].revents != 0) count_round();
      if (wake == Run::Wake::Ended || polled[0].revents != 0) {
        // What ended the run may be what a trigger was waiting for.
        ::poll(sources.data(), sources.size(), 0);
        check_sources(sources);
        break;
      }
    }
    return {};
  }

  // With -D, nothing is armed until there are samples to capture.
  bool may_arm() const { return !armed_ && !episode_ && session_.run.started_ns(); }

  Status do_what_is_due() {
    follow_at_ns_ = triggers_.follow_machine();
    if (may_arm() && monotonic_ns() >= rearm_at_ns_) {
      PROF_TRY(triggers_.arm());
      armed_ = true;
      told_of_cooldown_ = false;
      if (rearm_at_ns_ == 0) observer_.status({fmt::format("armed, with {} of history", format_size(history_.size()))});
    }
    PROF_TRY(triggers_.check_any_left());
    for (const Notice& notice : triggers_.take_notices()) observer_.loss(notice);
    for (const Notice& notice : files_.reap()) observer_.loss(notice);
    return {};
  }

  u64 next_deadline_ns() const {
    return std::min({follow_at_ns_, may_arm() ? rearm_at_ns_ : kNoDeadline,
                     files_.has_running_commands() ? monotonic_ns() + kCommandCheckNs : kNoDeadline});
  }

  void check_sources(std::span<const pollfd> polled) {
    const auto ready = [](const pollfd& source) { return source.revents != 0; };
    if (!armed_ || std::none_of(polled.begin(), polled.end(), ready)) return;
    if (std::optional<Firing> firing = triggers_.check(polled)) fire(std::move(*firing));
  }

  void take_signal() {
    if (!wants_sigusr2(flight_.triggers)) return observer_.status({"SIGUSR2 is ignored without --trigger signal"});
    if (armed_) return fire(triggers_.signalled());
    if (std::exchange(told_of_cooldown_, true)) return;
    observer_.status({"SIGUSR2 is ignored until the cooldown is over and the last capture is written"});
  }

  void fire(Firing firing) {
    fired_ns_ = firing.time_ns;
    history_.hold(firing.time_ns - std::min(firing.time_ns, flight_.before_ns));
    triggers_.disarm();
    armed_ = false;
    const u64 now_ns = clock_ns(clock_);
    const u64 age_ns = now_ns - std::min(now_ns, firing.time_ns);
    const u64 fired_monotonic_ns = monotonic_ns() - age_ns;
    const u64 sampled_ns = fired_monotonic_ns - std::min(fired_monotonic_ns, *session_.run.started_ns());
    rearm_at_ns_ = fired_monotonic_ns + flight_.cooldown_ns;
    window_end_ns_ = fired_monotonic_ns + flight_.after_ns;
    rounds_since_window_ = 0;
    episode_ = {.firing = std::move(firing),
                .wall_ns = clock_ns(CLOCK_REALTIME) - age_ns,
                .before_ns = flight_.before_ns,
                .after_ns = flight_.after_ns,
                .held_before_ns = std::min(flight_.before_ns, sampled_ns),
                .held_after_ns = flight_.after_ns,
                .memory = chores_->memory_snapshot()};
    observer_.status({describe_firing(episode_->firing)});
  }

  // The first round seen after the window's end may have finished before it, and the second may have begun before.
  void count_round() {
    eventfd_t rounds = 0;
    ::eventfd_read(round_finished_.get(), &rounds);
    if (!episode_ || monotonic_ns() < window_end_ns_) return;
    if (++rounds_since_window_ == 3) write_capture();
  }

  Result<WrittenCapture> write_file(Episode episode) {
    OutputFile output = PROF_TRY(files_.create(episode.wall_ns));
    const std::unique_lock no_sweep = chores_->hold_off_sweeps();
    return writer_.write(output, std::move(episode), sampler_.tracker());
  }

  void write_capture() {
    const Result<WrittenCapture> written = write_file(std::move(*episode_));
    episode_.reset();
    history_.release();
    fired_ns_ = 0;
    release_free_memory();
    if (!written) {
      ++outcome_.failed_captures;
      return observer_.loss({written.error().message, "this capture is lost; the recorder goes on, and will exit 1"});
    }
    ++outcome_.captures;
    observer_.status({fmt::format("wrote {}: {}, {}", written->path, count_of(written->samples, "sample"),
                                  format_size(written->bytes))});
    for (const Notice& notice : written->shortfalls) observer_.status(notice);
    for (const Notice& notice : files_.add(written->path)) observer_.loss(notice);
    room_ = files_.check_room_for_next(written->bytes);
  }

  // For a while: they are the user's, and may go on without prof.
  void wait_for_commands() {
    for (const u64 end_ns = monotonic_ns() + 10 * kNsPerSecond;
         files_.has_running_commands() && monotonic_ns() < end_ns;) {
      ::poll(nullptr, 0, 10);
      for (const Notice& notice : files_.reap()) observer_.loss(notice);
    }
  }

  Session& session_;
  const FlightOptions& flight_;
  const FlightObserver& observer_;
  const clockid_t clock_;
  const EventTable stored_{session_.metadata.events};
  Triggers triggers_;
  CaptureFiles files_;
  MemoryWatch memory_;
  History history_;
  CaptureWriter writer_;

  bool armed_ = false;
  bool told_of_cooldown_ = false;
  u64 rearm_at_ns_ = kNoDeadline;
  u64 follow_at_ns_ = 0;
  Status room_;                     // for another capture
  std::optional<Episode> episode_;  // fired, and not yet written
  std::atomic<u64> fired_ns_ = 0;   // its time, for the lanes
  u64 window_end_ns_ = 0;
  int rounds_since_window_ = 0;
  const Fd round_finished_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  FlightOutcome outcome_;

  // Last, so that their threads end first.
  Sampler sampler_;
  std::unique_ptr<Chores> chores_;
};

}  // namespace

Result<FlightOutcome> run_flight_recorder(RecordOptions record, const FlightOptions& flight, Kernel& kernel,
                                          const Roots& roots, const FlightObserver& observer) {
  SamplingOptions& sampling = record.sampling;
  if (sampling.keep_stacks)
    return fail_usage("--keep-stacks cannot go with --trigger", "the history holds call chains");
  // Only a clock says how long a stall took, and it does not hold one of the PMU's counters for months.
  if (record.measurement.events.empty() && !sampling.wall) record.measurement.events = {{"cpu-clock"}};
  sampling.default_frequency = FlightOptions::kDefaultFrequency;
  sampling.left_running = true;
  sampling.all_cgroups |= record.measurement.target.all_cpus;  // to say which cgroup stalled
  record.measurement.run.catch_sigusr2 = true;

  const std::unique_ptr<Session> session = PROF_TRY(open_session(record, kernel, roots));
  Triggers triggers = PROF_TRY(Triggers::open(flight.triggers, session->cgroups, sampling.clock, kernel, roots));
  for (const Notice& notice : session->metadata.notices) observer.warning(notice);
  FlightOutcome outcome =
      PROF_TRY(FlightRecorder(*session, std::move(triggers), record, flight, roots, observer).run());
  if (outcome.failed_captures != 0) outcome.exit_status = 1;
  return outcome;
}

}  // namespace prof
