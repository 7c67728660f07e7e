#include "live/live_profiler.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include "base/units.h"
#include "capture/sampler.h"
#include "events/pt_terms.h"
#include "live/sum_slices.h"
#include "samples/group_counts.h"
#include "symbols/recorded_machine.h"

namespace prof {
namespace {

constexpr u64 kTidyIntervalNs = 5 * kNsPerSecond;
// How far beyond the window samples wait for a caller that has fallen behind.
constexpr u64 kMostDelayNs = 10 * kNsPerSecond;

u64 intervals_in(u64 duration_ns, const LiveOptions& options) {
  return std::max<u64>((duration_ns + options.interval_ns - 1) / options.interval_ns, 1);
}

Status check_events_for_live(const Metadata& metadata) {
  for (const RecordedEvent& event : metadata.events) {
    if (carries_counts(event.attr))
      return fail_usage("a group whose leader samples (:S) cannot be shown live", "leave out :S, or use 'prof record'");
    if (!event.attr.use_clockid)
      return fail("this kernel cannot time samples by the monotonic clock", "use 'prof record' and 'prof report'");
  }
  return {};
}

}  // namespace

class LiveProfiler::State {
 public:
  State(std::unique_ptr<Session> session, const LiveOptions& options, const Roots& roots)
      : session_(std::move(session)),
        window_slices_(intervals_in(options.window_ns, options)),
        most_waiting_(window_slices_ + intervals_in(kMostDelayNs, options) + 1),
        grid_{0, options.quick_start ? LiveOptions::kShortestIntervalNs : options.interval_ns, options.interval_ns},
        symbols_(options.symbols),
        sampler_(*session_, roots, {.note_places = false}, [](const Notice& /*notice*/) {}) {
    symbols_.roots = roots;
    symbols_.held = [this](const Image& image) { return sampler_.tracker().open_held(image); };
    counter_.emplace(session_->metadata, sampler_.tracker(), most_waiting_, options.keep_cpu);
    names_.emplace(sampler_.tracker(), machine_, symbols_);
  }

  Status start() {
    if (!wake_) return fail_errno(errno, "cannot start the recorder's threads");
    return sampler_.start({[this](RingFamily family) { return counter_->make_stage(family); },
                           [](Bytes /*records*/) { return Status(); }, [this] { return finish_round(); },
                           [this] { return needed_since_ns(); },
                           [this] {
                             grid_.origin_ns = since_ns_ = monotonic_ns();
                             counter_->restart(grid_, 0);
                             return Status();
                           }});
  }

  Result<RunOutcome> run(const std::function<Status(LiveProfile)>& show) {
    Status status = watch(show);
    const u64 ended_ns = monotonic_ns();
    if (Status stopped = sampler_.stop(); !stopped) status = std::move(stopped);
    if (status && !stop_wanted_) status = show(last_profile(ended_ns));
    if (status && stop_wanted_) status = stop_reason_;
    if (!status) return session_->run.abandon(status.error());
    return session_->run.finish();
  }

  LiveProfile profile_of(std::span<const LaneSlice> slices, TimeRange window) {
    const Metadata& metadata = session_->metadata;
    std::vector<Profile::Event> events;
    for (const RecordedEvent& event : std::span(metadata.events).first(metadata.events.size() - 1))
      events.push_back({event.name, event.cgroup, event.attr});
    Profile profile = sum_slices(slices, std::move(events), *names_);
    profile.hosts = {metadata.hostname};
    profile.kernel_hidden = metadata.kernel_hidden;
    for (const auto& notices : {metadata.notices, names_->notices(), unsampled_, vanished_cgroups(*session_)})
      profile.notices.insert(profile.notices.end(), notices.begin(), notices.end());
    return {std::move(profile), window, sampler_.tally().totals().lost.samples};
  }

  void stop(Status reason) {
    if (stop_wanted_) return;
    stop_reason_ = std::move(reason);
    ask(stop_wanted_);
  }
  void forget_samples() { ask(forgetting_wanted_); }
  const SymbolOptions& symbols() const { return symbols_; }
  const RecordedMachine& machine() const { return machine_; }

 private:
  void ask(std::atomic<bool>& wish) {
    wish = true;
    ::eventfd_write(wake_.get(), 1);
  }

  // These two run on a lane's thread. A round has a whole pass over the rings that began after the last round ended.
  Status finish_round() {
    complete_slices_ = grid_.index_at(std::exchange(round_ended_ns_, monotonic_ns()));
    if (complete_slices_ > taken_) ::eventfd_write(wake_.get(), 1);
    return {};
  }
  // The files and maps of a process must outlast it until its samples have names.
  u64 needed_since_ns() const {
    const u64 complete = complete_slices_;
    return grid_.start_of(std::max<u64>(named_, complete - std::min(complete, most_waiting_)));
  }

  Status watch(const std::function<Status(LiveProfile)>& show) {
    for (u64 tidy_at_ns = monotonic_ns() + kTidyIntervalNs;;) {
      std::array<pollfd, 2> polled{{{sampler_.failure_descriptor(), POLLIN}, {wake_.get(), POLLIN}}};
      const Run::Wake wake = PROF_TRY(session_->run.wait(tidy_at_ns, polled));
      if (wake == Run::Wake::Ended || polled[0].revents != 0) return {};
      eventfd_t wakes = 0;
      ::eventfd_read(wake_.get(), &wakes);
      if (stop_wanted_) return {};
      if (forgetting_wanted_.exchange(false)) {
        since_ns_ = monotonic_ns();
        counter_->restart(grid_, since_ns_);
        window_.clear();
        PROF_TRY(show(profile_of({}, {since_ns_, since_ns_})));
      }
      if (const u64 end = complete_slices_; end > taken_) PROF_TRY(show(advance(end, grid_.start_of(end))));
      if (monotonic_ns() < tidy_at_ns) continue;
      tidy();
      tidy_at_ns = monotonic_ns() + kTidyIntervalNs;
    }
  }

  // The window reaches back at least to the end of the last one, so that no sample goes unseen.
  LiveProfile advance(u64 end, u64 end_ns) {
    std::vector<LaneSlice> fresh = counter_->take(end);
    const u64 first =
        std::max(std::min(taken_.exchange(end), end - std::min(end, window_slices_)), counter_->first_whole());
    names_->learn_generated_code(fresh);
    std::ranges::move(fresh, std::back_inserter(window_));
    std::erase_if(window_, [&](const LaneSlice& slice) { return slice.index < first; });
    LiveProfile live = profile_of(window_, {std::min(std::max(grid_.start_of(first), since_ns_), end_ns), end_ns});
    named_ = end;
    return live;
  }

  LiveProfile last_profile(u64 ended_ns) {
    const Losses reported = sampler_.tally().totals().lost;
    sampler_.tally().close(session_->events);
    const Totals totals = sampler_.tally().totals();
    unsampled_ = explain_unsampled_time(session_->events, totals);
    LiveProfile live = advance(grid_.index_at(monotonic_ns()) + 1, ended_ns);
    add_losses(live.profile.lost, {totals.lost.samples - reported.samples, totals.lost.side_band - reported.side_band});
    live.profile.lost.maybe_by_timer = totals.lost.maybe_by_timer;
    live.is_last = true;
    return live;
  }

  void tidy() {
    std::vector<const Image*> shown;
    for (const LaneSlice& slice : window_) {
      for (const Profile::Binary& binary : slice.counts.images) shown.push_back(&binary.image);
    }
    sampler_.tracker().sweep(std::move(shown));
    unsampled_ = explain_unsampled_time(session_->events, sampler_.tally().totals());
    ::malloc_trim(0);
  }

  const std::unique_ptr<Session> session_;
  const u64 window_slices_;
  const u64 most_waiting_;
  SliceGrid grid_;
  SymbolOptions symbols_;
  const RecordedMachine machine_ = recorded_machine(session_->metadata, clock_ns(CLOCK_REALTIME));
  const Fd wake_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Status stop_reason_;  // written before stop_wanted_ is set
  std::atomic<bool> stop_wanted_ = false;
  std::atomic<bool> forgetting_wanted_ = false;

  u64 round_ended_ns_ = 0;
  // Each is the index of the first slice that is not.
  std::atomic<u64> complete_slices_ = 0;
  std::atomic<u64> taken_ = 0;
  std::atomic<u64> named_ = 0;

  u64 since_ns_ = 0;
  std::vector<LaneSlice> window_;
  std::vector<Notice> unsampled_;
  std::optional<SliceCounter> counter_;
  std::optional<NameCache> names_;
  Sampler sampler_;  // last, so that its threads end first
};

LiveProfiler::LiveProfiler(std::unique_ptr<State> state) : state_(std::move(state)) {}
LiveProfiler::~LiveProfiler() = default;

Result<std::unique_ptr<LiveProfiler>> LiveProfiler::start(const LiveOptions& options, Kernel& kernel,
                                                          const Roots& roots) {
  if (std::ranges::any_of(options.record.measurement.events, asks_for_trace))
    return fail_usage("an Intel PT trace cannot be shown live", "use 'prof record' and 'prof report'");
  std::unique_ptr<Session> session = PROF_TRY(open_session(options.record, kernel, roots));
  PROF_TRY(check_events_for_live(session->metadata));
  auto state = std::make_unique<State>(std::move(session), options, roots);
  PROF_TRY(state->start());
  return std::unique_ptr<LiveProfiler>(new LiveProfiler(std::move(state)));
}

Result<RunOutcome> LiveProfiler::run(const std::function<Status(LiveProfile)>& show) { return state_->run(show); }
LiveProfile LiveProfiler::empty_profile() const { return state_->profile_of({}, {0, 0}); }
void LiveProfiler::stop(Status reason) { state_->stop(std::move(reason)); }
void LiveProfiler::forget_samples() { state_->forget_samples(); }
SymbolOptions LiveProfiler::symbol_options() const { return state_->symbols(); }
RecordedMachine LiveProfiler::machine() const { return state_->machine(); }

}  // namespace prof
