#include "capture/sampler.h"

#include "base/parallel.h"
#include "base/units.h"
#include "capture/already_running.h"
#include "capture/former_ids.h"

namespace prof {
namespace {

// How long it may take to see that the other twin is needed, as when a small copy cuts stacks.
constexpr u64 kTwinReactionNs = 40 * kNsPerMs;
// Power management may take CPUs offline all day, and a flight recorder runs for months.
constexpr size_t kMostStoredCpuNotices = 32;

std::vector<Notice> explain_hidden_addresses(const EventTable& events, const Roots& roots) {
  const auto in_kernel = [](const RecordedEvent& event) { return !event.attr.exclude_kernel; };
  if (std::none_of(events.all().begin(), events.all().end(), in_kernel) || read_kernel_anchor(roots)) return {};
  return {{"the kernel's addresses are hidden, so its functions will have no names",
           "record as root, with kernel.kptr_restrict at 1 or less"}};
}

}  // namespace

Sampler::Sampler(Session& session, const Roots& roots, StackStages::Options options,
                 std::function<void(const Notice&)> tell)
    : session_(session),
      roots_(roots),
      tell_(std::move(tell)),
      tracker_(session.metadata, roots),
      stacks_(session.opened, tracker_, copy_size_, options) {
  if (TargetFilter::is_needed(session)) filter_.emplace(session, roots);
}

Status Sampler::start(Destination destination) {
  destination_ = std::move(destination);
  Pipeline::Stages stages{[this](RingFamily family) { return make_stages(family); }, [this] { return finish_round(); }};
  if (std::ranges::any_of(session_.events.events(),
                          [](const OpenEvent& event) { return event.spec.twin_of.has_value(); }))
    stages.sample_patience_ns = kTwinReactionNs;
  stages.events = &session_.opened;
  pipeline_ = PROF_TRY(Pipeline::start(session_.events.rings(), std::move(stages), usable_cpus()));
  PROF_TRY(session_.events.start_tracking());
  const Residents residents = filter_ ? PROF_TRY(filter_->begin()) : residents_of(session_.target, roots_);
  const AlreadyRunning running = describe_already_running(session_.opened.all().back(), residents, roots_);
  PROF_TRY(destination_.already_running(tracker_.add_already_running(running.records)));
  warn(running.notices);
  warn(explain_hidden_addresses(session_.opened, roots_));
  modules_ = running.modules;
  session_.run.watch_machine([this](std::span<const Notice> notices) { follow_machine(notices); });
  if (destination_.tracking_started) PROF_TRY(destination_.tracking_started());
  pipeline_->allow_rounds();
  if (filter_ && session_.metadata.shares_rings)
    own_loss_.emplace(session_, roots_, [&filter = *filter_](int pid) { return filter.has_process(pid); });
  task_cost_.emplace(session_.events, session_.target, session_.kernel, roots_);
  return session_.run.start(session_.events);
}

Status Sampler::stop() {
  session_.events.stop();
  session_.metadata.extent.ending =
      session_.run.command_finished() ? RunExtent::Ending::CommandExited : RunExtent::Ending::Other;
  session_.run.look_at_machine();
  session_.run.watch_machine({});
  PROF_TRY(pipeline_->finish());
  if (task_cost_) warn(task_cost_->explain(tally_.totals().tasks_started));
  return modules_stored_;
}

Buffer Sampler::close_tally() {
  Buffer records = tally_.close(session_.events);
  const Totals all = tally_.totals();
  if (!own_loss_) return records;
  session_.metadata.own_lost_samples = own_loss_->among(all.lost.samples, all.samples);
  if (all.lost.side_band != 0 && session_.target.kind != Target::Kind::CpuWide && session_.target.inherit) {
    warn(
        std::array{Notice{"a process that the target started while task records were lost is missing, if it exited or "
                          "lost its parent before prof caught up",
                          "record with a larger ring (-m), or with --per-task"}});
  }
  return records;
}

Totals Sampler::totals() const {
  Totals totals = tally_.totals();
  keep_own_losses(totals.lost, session_.metadata);
  return totals;
}

void Sampler::follow_machine(std::span<const Notice> notices) {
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
  if (modules_stored_) modules_stored_ = destination_.already_running(records);
}

void Sampler::warn(std::span<const Notice> notices) {
  for (const Notice& notice : notices) {
    tell_(notice);
    session_.metadata.notices.push_back(notice);
  }
}

std::unique_ptr<RecordConsumer> Sampler::make_stages(RingFamily family) {
  std::unique_ptr<RecordConsumer> stages = tally_.make_stage(family, destination_.make_stage(family));
  stages = family == kSideBandRings ? tracker_.make_stage(std::move(stages))
                                    : stacks_.make_stage(hit_budget_.make_stage(std::move(stages)));
  if (filter_) stages = filter_->make_stage(family, std::move(stages));
  return make_former_ids_stage(session_.events, session_.opened, std::move(stages));
}

Status Sampler::finish_round() {
  copy_size_.confirm();
  hit_budget_.refill();
  if (filter_) PROF_TRY(filter_->finish_round());
  tracker_.finish_round(destination_.needs_past_since_ns ? destination_.needs_past_since_ns() : ~u64{0});
  return destination_.finish_round();
}

}  // namespace prof
