#include "live/live_profiler.h"

#include <malloc.h>

#include "base/units.h"
#include "events/pt_terms.h"
#include "live/sum_slices.h"
#include "samples/group_counts.h"
#include "symbols/recorded_machine.h"

namespace prof {
namespace {

// Finding them reads every counter, and early in a run the samples lag too far behind those.
constexpr u64 kShortfallIntervalNs = 5 * kNsPerSecond;
// How far beyond the window samples wait for a caller that has fallen behind.
constexpr u64 kMostDelayNs = 10 * kNsPerSecond;

u64 intervals_in(u64 duration_ns, const LiveOptions& options) {
  return std::max<u64>((duration_ns + options.interval_ns - 1) / options.interval_ns, 1);
}

SymbolOptions with_held_files(SymbolOptions options, const Tracker& tracker, const Roots& roots) {
  options.roots = roots;
  options.held = [&tracker](const Image& image) { return tracker.open_held(image); };
  options.source_functions = &tracker.source_functions();
  return options;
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

class LiveProfiler::WindowSink : public RecordingSink {
 public:
  WindowSink(Supervisor& supervisor, const LiveOptions& options, const Roots& roots)
      : supervisor_(supervisor),
        window_slices_(intervals_in(options.window_ns, options)),
        most_waiting_(window_slices_ + intervals_in(kMostDelayNs, options) + 1),
        grid_{0, options.quick_start ? LiveOptions::kShortestIntervalNs : options.interval_ns, options.interval_ns},
        symbols_(with_held_files(options.symbols, supervisor.tracker(), roots)),
        counter_(
            metadata_, supervisor.tracker(), most_waiting_,
            {.keep_cpu = options.keep_cpu, .keep_callers = options.keep_callers, .own_frames = options.own_frames}),
        names_(supervisor.tracker(), machine_, symbols_) {}

  std::unique_ptr<RecordConsumer> make_stage(RingFamily family) override { return counter_.make_stage(family); }

  Status tracking_started() override {
    grid_.origin_ns = since_ns_ = shortfalls_found_ns_ = monotonic_ns();
    counter_.restart(grid_, 0);
    return {};
  }

  Status before_wait(Wait& /*wait*/) override { return {}; }

  Status after_wait(Wait& wait) override {
    wait.is_last |= stop_wanted_;
    if (wait.is_last) return {};
    if (forgetting_wanted_.exchange(false)) PROF_TRY(show_(start_over()));
    const u64 end = complete_slices_;
    if (end <= taken_) return {};
    if (monotonic_ns() >= shortfalls_found_ns_ + kShortfallIntervalNs) {
      shortfalls_ = supervisor_.shortfalls();
      shortfalls_found_ns_ = monotonic_ns();
    }
    return show_(advance(end, grid_.start_of(end)));
  }

  void stopping() override { ended_ns_ = monotonic_ns(); }

  Status finish(const Closing& closing) override {
    if (!closing.waited || !closing.drained) return {};
    if (stop_wanted_) return stop_reason_;
    shortfalls_.clear();
    LiveProfile live = advance(grid_.index_at(monotonic_ns()) + 1, ended_ns_, closing.unreported);
    live.is_last = true;
    PROF_TRY(show_(std::move(live)));
    return stop_wanted_ ? stop_reason_ : Status();
  }

  // The files and maps of a process must outlast it until its samples have names.
  u64 needs_past_since_ns() const override {
    const u64 complete = complete_slices_;
    return grid_.start_of(std::max<u64>(named_, complete - std::min(complete, most_waiting_)));
  }

  Status finish_round() override {
    complete_slices_ = grid_.index_at(std::exchange(round_ended_ns_, monotonic_ns()));
    if (complete_slices_ > taken_) supervisor_.wake();
    return {};
  }

  std::vector<const Image*> images_in_use() const override {
    std::vector<const Image*> shown;
    for (const LaneSlice& slice : window_) {
      for (const Profile::Binary& binary : slice.counts.images) shown.push_back(&binary.image);
    }
    return shown;
  }

  u64 keep_up() override {
    ::malloc_trim(0);
    return Wait::kForever;
  }

 private:
  friend LiveProfiler;

  LiveProfile profile_of(std::span<const LaneSlice> slices, TimeRange window, const Losses& unreported = {}) {
    std::vector<Profile::Event> events;
    for (const RecordedEvent& event : std::span(metadata_.events).first(metadata_.events.size() - 1))
      events.push_back({event.name, event.cgroup, attr_as_read(event.attr, counter_.options())});
    Profile profile = sum_slices(slices, std::move(events), names_);
    profile.hosts = {metadata_.hostname};
    profile.kernel_hidden = metadata_.kernel_hidden;
    for (const auto& notices : {metadata_.notices, names_.notices(), shortfalls_})
      profile.notices.insert(profile.notices.end(), notices.begin(), notices.end());
    supervisor_.reckon_own_loss();
    const Losses in_all = supervisor_.totals().lost;
    add_losses(profile.lost, unreported);
    keep_own_losses(profile.lost, metadata_);
    profile.lost.maybe_by_timer = in_all.maybe_by_timer;
    return {std::move(profile), window, in_all.samples};
  }

  LiveProfile start_over() {
    const std::unique_lock no_sweep = supervisor_.hold_off_sweeps();
    since_ns_ = monotonic_ns();
    counter_.restart(grid_, since_ns_);
    window_.clear();
    return profile_of({}, {since_ns_, since_ns_});
  }

  // The window reaches back at least to the end of the last one, so that no sample goes unseen.
  LiveProfile advance(u64 end, u64 end_ns, const Losses& unreported = {}) {
    const std::unique_lock no_sweep = supervisor_.hold_off_sweeps();
    std::vector<LaneSlice> fresh = counter_.take(end);
    const u64 first =
        std::max(std::min(taken_.exchange(end), end - std::min(end, window_slices_)), counter_.first_whole());
    names_.learn_generated_code(fresh);
    std::ranges::move(fresh, std::back_inserter(window_));
    std::erase_if(window_, [&](const LaneSlice& slice) { return slice.index < first; });
    LiveProfile live =
        profile_of(window_, {std::min(std::max(grid_.start_of(first), since_ns_), end_ns), end_ns}, unreported);
    named_ = end;
    return live;
  }

  Supervisor& supervisor_;
  const Metadata& metadata_ = supervisor_.session().metadata;
  const u64 window_slices_;
  const u64 most_waiting_;
  SliceGrid grid_;
  const SymbolOptions symbols_;
  const RecordedMachine machine_ = recorded_machine(metadata_, clock_ns(CLOCK_REALTIME));
  std::function<Status(LiveProfile)> show_;
  Status stop_reason_;  // written before stop_wanted_ is set
  std::atomic<bool> stop_wanted_ = false;
  std::atomic<bool> forgetting_wanted_ = false;

  u64 round_ended_ns_ = 0;
  // Each is the index of the first slice that is not.
  std::atomic<u64> complete_slices_ = 0;
  std::atomic<u64> taken_ = 0;
  std::atomic<u64> named_ = 0;

  u64 since_ns_ = 0;
  u64 ended_ns_ = 0;
  std::vector<LaneSlice> window_;  // changed only while sweeps are held off
  std::vector<Notice> shortfalls_;
  u64 shortfalls_found_ns_ = 0;
  SliceCounter counter_;
  NameCache names_;
};

LiveProfiler::LiveProfiler(std::unique_ptr<Session> session, const Roots& roots)
    : session_(std::move(session)), supervisor_(*session_, roots, Supervisor::Past::Forgotten, unheard_) {}

Result<std::unique_ptr<LiveProfiler>> LiveProfiler::start(const LiveOptions& options, Kernel& kernel,
                                                          const Roots& roots) {
  if (std::ranges::any_of(options.record.measurement.events, asks_for_trace))
    return fail_usage("an Intel PT trace cannot be shown live", "use 'prof record' and 'prof report'");
  std::unique_ptr<Session> session = PROF_TRY(open_session(options.record, kernel, roots));
  PROF_TRY(check_events_for_live(session->metadata));
  std::unique_ptr<LiveProfiler> profiler(new LiveProfiler(std::move(session), roots));
  auto window = std::make_unique<WindowSink>(profiler->supervisor_, options, roots);
  profiler->window_ = window.get();
  PROF_TRY(profiler->supervisor_.start(std::move(window)));
  return profiler;
}

Result<RunOutcome> LiveProfiler::run(const std::function<Status(LiveProfile)>& show) {
  window_->show_ = show;
  return supervisor_.run();
}

void LiveProfiler::stop(Status reason) {
  if (window_->stop_wanted_) return;
  window_->stop_reason_ = std::move(reason);
  window_->stop_wanted_ = true;
  supervisor_.wake();
}

void LiveProfiler::forget_samples() {
  window_->forgetting_wanted_ = true;
  supervisor_.wake();
}

LiveProfile LiveProfiler::empty_profile() const { return window_->profile_of({}, {0, 0}); }
SymbolOptions LiveProfiler::symbol_options() const { return window_->symbols_; }
RecordedMachine LiveProfiler::machine() const { return window_->machine_; }

}  // namespace prof
