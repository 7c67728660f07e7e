#include "capture/supervisor.h"

#include <unistd.h>

#include <sys/eventfd.h>

#include "base/notice.h"
#include "base/parallel.h"
#include "base/units.h"
#include "pipeline/former_ids.h"
#include "pipeline/own_switches.h"
#include "probes/bpf_source.h"
#include "target/already_running.h"

namespace prof {
namespace {

// How long it may take to see that the other twin is needed, as when a small copy cuts stacks.
constexpr u64 kTwinReactionNs = 40 * kNsPerMs;
// Power management may take CPUs offline all day, and a flight recorder runs for months.
constexpr size_t kMostStoredCpuNotices = 32;
// Less than a period at 19 Hz, so that a new interpreter is known by its second sample.
constexpr u64 kBatchedSideBandPauseNs = 40 * kNsPerMs;
// Each lane has its own wake-ups and its own cache of unwind rules.
constexpr size_t kCpusForEachSlowLane = 16;
constexpr u64 kSweepIntervalNs = 5 * kNsPerSecond;

std::vector<Notice> explain_hidden_addresses(const EventTable& events, const Roots& roots) {
  const auto in_kernel = [](const RecordedEvent& event) { return !event.attr.exclude_kernel; };
  if (std::none_of(events.all().begin(), events.all().end(), in_kernel) || read_kernel_anchor(roots)) return {};
  return {make_notice(NoticeKind::KernelAddressesHidden, {::geteuid() == 0})};
}

bool stores_copies(const Metadata& metadata) {
  return std::ranges::any_of(
      metadata.events, [](const RecordedEvent& event) { return event.attr.sample_type & PERF_SAMPLE_STACK_USER; });
}

}  // namespace

Supervisor::Supervisor(Session& session, const Roots& roots, Past past, RecordingListener& listener, Effort effort)
    : session_(session),
      roots_(roots),
      past_(past),
      effort_(effort),
      listener_(listener),
      wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      tracker_(session.metadata, roots, effort == Effort::Full ? NameDetail::Lines : NameDetail::Functions),
      bpf_(BpfSource::open({session.events, session.target, tracker_.probes(), roots, session.successors,
                            [this] { pipeline_->catch_up_side_band(); }})),
      stacks_(session.opened, tracker_, copy_size_, {stores_copies(session.metadata), past == Past::Kept}) {
  if (TargetFilter::is_needed(session)) filter_.emplace(session, roots);
  if (bpf_) tracker_.probes().add_source(bpf_);
  prompt_ = make_prompt_source(tracker_.probes(), session.events, kSampleRings, session.opened, session.kernel, roots);
  tracker_.probes().add_source(prompt_);
  for (const Notice& notice : session.metadata.notices) listener.notice(notice);
}

Supervisor::~Supervisor() {
  if (bpf_) bpf_->stop();
}

Status Supervisor::start(std::unique_ptr<RecordingSink> sink) {
  sink_ = std::move(sink);
  if (!wake_) return fail("cannot start the recorder's threads", "raise the limit on open files");
  Pipeline::Options options{.cpus = usable_cpus()};
  if (std::ranges::any_of(session_.events.events(),
                          [](const OpenEvent& event) { return event.spec.twin_of.has_value(); }))
    options.sample_patience_ns = kTwinReactionNs;
  if (effort_ == Effort::Least) {
    options.side_band_pause_ns = kBatchedSideBandPauseNs;
    options.cpus = (options.cpus + kCpusForEachSlowLane - 1) / kCpusForEachSlowLane;
  }
  pipeline_ = PROF_TRY(Pipeline::start(session_.events.rings(), session_.opened, *this, options));
  if (const auto pid = session_.run.workload_pid())
    tracker_.expect_program(session_.run.workload_path(), session_.metadata.command_line, *pid);
  PROF_TRY(session_.events.start_tracking());
  const Residents residents = filter_ ? filter_->begin() : residents_of(session_.target, roots_);
  const AlreadyRunning running = describe_already_running(session_.opened.all().back(), residents, roots_);
  PROF_TRY(sink_->take_description(tracker_.add_already_running(running.records)));
  warn(running.notices);
  warn(explain_hidden_addresses(session_.opened, roots_));
  modules_ = running.modules;
  session_.run.watch_machine([this](std::span<const Notice> notices) { follow_machine(notices); });
  PROF_TRY(sink_->tracking_started());
  pipeline_->begin();
  if (filter_ && session_.metadata.shares_rings)
    own_loss_.emplace(session_, roots_, [&filter = *filter_](int pid) { return filter.has_process(pid); });
  task_cost_.emplace(session_.events, session_.target, session_.kernel, roots_);
  PROF_TRY(session_.run.start(session_.events));
  sink_->run_started();
  return past_ == Past::Forgotten ? start_upkeep() : Status();
}

// It has a thread of its own because it can be slow, and a signal or a stall has no time but that at which the loop
// sees it.
Status Supervisor::start_upkeep() try {
  upkeep_ = std::jthread([this](const std::stop_token& stop) { keep_up(stop); });
  return {};
} catch (const std::system_error& error) {
  return fail_errno(error.code().value(), "cannot start the recorder's threads", "raise the limit on tasks");
}

void Supervisor::keep_up(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "prof-upkeep");
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopping;
  for (u64 sweep_at_ns = monotonic_ns() + kSweepIntervalNs; !stop.stop_requested();) {
    u64 due_ns = monotonic_ns() + kSweepIntervalNs;
    try {
      if (monotonic_ns() >= sweep_at_ns) {
        const std::unique_lock sweeping = hold_off_sweeps();
        tracker_.sweep(sink_->images_in_use());
        sweep_at_ns = monotonic_ns() + kSweepIntervalNs;
      }
      due_ns = std::min(sweep_at_ns, sink_->keep_up());
    } catch (const std::bad_alloc&) {
      // It is tried again later.
    }
    const std::chrono::nanoseconds rest(due_ns - std::min(due_ns, monotonic_ns()));
    stopping.wait_for(lock, stop, rest, [] { return false; });
  }
}

// The sink is finished before the command is waited for, which may be slow to end.
Result<RunOutcome> Supervisor::run() {
  Closing closing{.waited = watch()};
  sink_->stopping();
  closing.drained = drain();
  if (closing.drained) close_accounts(closing);
  const Status finished = sink_->finish(closing);
  for (const Status& status : {closing.waited, finished, closing.drained}) {
    if (!status) return session_.run.abandon(status.error());
  }
  const RunOutcome outcome = session_.run.finish();
  const Totals all = totals();
  for (const Notice& notice : explain_losses(all.lost, all.samples)) listener_.loss(notice);
  return outcome;
}

void Supervisor::wake() const { ::eventfd_write(wake_.get(), 1); }

Status Supervisor::watch() {
  for (;;) {
    warn(tracker_.take_notices());
    if (bpf_ && prompt_->has_started()) warn(bpf_->take_notices());
    Wait wait{.polled = {{pipeline_->failure_descriptor(), POLLIN}, {wake_.get(), POLLIN}}};
    PROF_TRY(sink_->before_wait(wait));
    const Run::Wake wake = PROF_TRY(session_.run.wait(wait.deadline_ns, wait.polled));
    eventfd_t wakes = 0;
    wait.woken = wait.polled[1].revents != 0 && ::eventfd_read(wake_.get(), &wakes) == 0;
    wait.signalled = wake == Run::Wake::Sigusr2;
    wait.is_last = wake == Run::Wake::Ended || wait.polled[0].revents != 0;
    PROF_TRY(sink_->after_wait(wait));
    if (wait.is_last) return {};
  }
}

// Stops the events, and waits until the sink has had everything.
Status Supervisor::drain() {
  session_.events.stop();
  session_.run.finish_companion();
  session_.metadata.extent.ending =
      session_.run.command_finished() ? RunExtent::Ending::CommandExited : RunExtent::Ending::Other;
  session_.run.look_at_machine();
  session_.run.watch_machine({});
  if (bpf_) bpf_->stop();
  const Status drained = pipeline_->finish();
  upkeep_ = {};
  tracker_.stop();
  return drained ? modules_stored_ : drained;
}

void Supervisor::close_accounts(Closing& closing) {
  const Losses reported = tally_.totals().lost;
  closing.loss_records = tally_.close(session_.events);
  const Totals all = tally_.totals();
  closing.unreported = {all.lost.samples - reported.samples, all.lost.side_band - reported.side_band};
  reckoned_loss_ = 0;
  reckon_own_loss();
  warn(task_cost_->explain(all.tasks_started));
  if (own_loss_ && all.lost.side_band != 0 && session_.target.kind != Target::Kind::CpuWide &&
      session_.target.inherit) {
    warn(std::array{make_notice(NoticeKind::ProcessMayBeMissing, {session_.metadata.rings_shrunk})});
  }
  warn(tracker_.take_notices());
  if (bpf_ && prompt_->has_started()) warn(bpf_->take_notices());
  warn(shortfalls());
  closed_ = true;
}

std::vector<Notice> Supervisor::shortfalls() const {
  return closed_ ? std::vector<Notice>() : explain_unsampled_time(session_.events, tally_.totals());
}

// It goes through procfs, so only when there is more loss. Before the end, samples that are still on their way count
// as missing, which errs towards blaming the target.
void Supervisor::reckon_own_loss() {
  const Totals all = tally_.totals();
  if (own_loss_ && std::exchange(reckoned_loss_, all.lost.samples) != all.lost.samples)
    session_.metadata.own_lost_samples = own_loss_->among(all.lost.samples, all.samples);
}

Totals Supervisor::totals() const {
  Totals totals = tally_.totals();
  keep_own_losses(totals.lost, session_.metadata);
  return totals;
}

void Supervisor::follow_machine(std::span<const Notice> notices) {
  warn(tracker_.take_notices());
  warn(notices);
  cpu_notices_.insert(cpu_notices_.end(), notices.begin(), notices.end());
  std::vector<Notice>& stored = session_.metadata.notices;
  for (; cpu_notices_.size() > kMostStoredCpuNotices; cpu_notices_.pop_front())
    stored.erase(std::find(stored.begin(), stored.end(), cpu_notices_.front()));

  const RecordedEvent& side_band = session_.opened.all().back();
  const u64 now_ns = side_band.attr.use_clockid ? clock_ns(side_band.attr.clockid)
                                                : tally_.totals().sample_times.value_or(TimeRange{0, 0}).last_ns;
  const Buffer records = describe_new_modules(side_band, now_ns, modules_, roots_);
  if (records.empty()) return;
  tracker_.add_modules(records);
  if (modules_stored_) modules_stored_ = sink_->take_description(records);
}

void Supervisor::warn(std::span<const Notice> notices) {
  for (const Notice& notice : notices) {
    listener_.notice(notice);
    session_.metadata.notices.push_back(notice);
    if (sink_) sink_->warned(notice);
  }
}

std::unique_ptr<RecordConsumer> Supervisor::make_stages(RingFamily family) {
  std::unique_ptr<RecordConsumer> stages = tally_.make_stage(family, sink_->make_stage(family));
  stages = family == kSideBandRings ? tracker_.make_stage(std::move(stages))
                                    : stacks_.make_stage(hit_budget_.make_stage(std::move(stages)));
  if (family == kSampleRings) stages = make_own_switches_stage(*prompt_, session_.opened, std::move(stages));
  if (filter_) stages = filter_->make_stage(family, std::move(stages));
  return make_former_ids_stage(session_.events, session_.opened, std::move(stages));
}

Status Supervisor::finish_round() {
  copy_size_.confirm();
  hit_budget_.refill();
  if (filter_) PROF_TRY(filter_->finish_round());
  tracker_.finish_round(sink_->needs_past_since_ns());
  return sink_->finish_round();
}

}  // namespace prof
