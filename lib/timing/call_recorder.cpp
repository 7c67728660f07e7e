#include "timing/call_recorder.h"

#include "base/units.h"
#include "host/processes.h"
#include "perfdata/call_notes.h"
#include "records/timed_call.h"
#include "session/bpf_output.h"
#include "timing/call_stage.h"

namespace prof {
namespace {

class CallTeller : public RecordListener {
 public:
  explicit CallTeller(const RunOptions& run) : run_(run) {}

  void notice(const Notice& notice) override { run_.tell(notice); }
  void loss(const Notice& notice) override { run_.tell(notice); }
  bool wants_progress() const override { return false; }
  void progress(const RecordProgress& /*now*/) override {}

 private:
  const RunOptions& run_;
};

class CallSampler : public SampleMaker {
 public:
  CallSampler(LatencySession& timing, BpfOutput& output, const Measurement& measurement, u64 least_ns,
              const BusyThreads* busy)
      : timing_(timing), output_(output), measurement_(measurement), least_ns_(least_ns), busy_(busy) {}

  std::vector<Attachment> begin(Supervisor& supervisor) override {
    supervisor_ = &supervisor;
    stages_.emplace(supervisor.session().metadata, supervisor.tracker(), timing_.names(), busy_);
    CallNotes notes{least_ns_};
    for (const SpanName& span : timing_.names()) notes.spans.push_back(span.name);
    return {encode_call_notes(notes)};
  }

  std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next) override {
    return stages_->make_stage(std::move(next));
  }

  // No call may begin before the events that explain it.
  Status before_wait(Wait& wait) override {
    if (supervisor_->session().run.started_ns() && !std::exchange(has_started_, true)) {
      PROF_TRY(timing_.turn(true));
      if (!has_command() && !measurement_.run.duration_ns)
        measurement_.run.tell({"timing calls; press Ctrl-C to stop"});
    }
    PROF_TRY(output_.keep_up());
    wait.until(PROF_TRY(timing_.keep_up()));
    supervisor_->warn(timing_.take_notices());
    if (timing_.stopped_for_cost()) {
      // A thread that was in a call would seem to stay there, and go on paying for its stacks.
      PROF_TRY(supervisor_->session().events.disable());
      if (!has_command()) wait.until(0);
    }
    wait.polled.push_back(timing_.polled());
    return {};
  }

  Status after_wait(Wait& wait) override {
    wait.is_last |= timing_.stopped_for_cost() && !has_command();
    return {};
  }

  void stopping() override {
    result = timing_.finish();
    supervisor_->warn(timing_.take_notices());
  }

  Result<LatencyResult> result = LatencyResult();

 private:
  bool has_command() const { return !measurement_.target.command.empty(); }

  LatencySession& timing_;
  BpfOutput& output_;
  const Measurement& measurement_;
  const u64 least_ns_;
  const BusyThreads* const busy_;
  Supervisor* supervisor_ = nullptr;
  std::optional<CallStages> stages_;
  bool has_started_ = false;
};

Status ask_for_wall_time(const BusyThreads& busy, SamplingOptions& sampling, CallOutput& output) {
  sampling.wall = true;
  sampling.successors = std::make_shared<const Fd>(PROF_TRY(make_successor_table()));
  sampling.wall_gate = std::make_shared<const Fd>(PROF_TRY(busy.load_gate(*sampling.successors)));
  output.at_entry = std::bind_front(&BusyThreads::write_entry, &busy);
  output.at_exit = std::bind_front(&BusyThreads::write_exit, &busy);
  return {};
}

}  // namespace

Result<CallRecordingOutcome> record_calls(const LatencyOptions& options, CallRecordingOptions recording, Kernel& kernel,
                                          const Roots& roots) {
  const Measurement& measurement = options.measurement;
  RecordOptions& asked = recording.record;
  asked.measurement = measurement;
  asked.sampling.timed_calls = true;
  // Or the first refusal would be that of some map or event.
  if (const Result<Fd> table = make_successor_table(); !table && table.error().errno_value == EPERM)
    return fail_errno(EPERM, "cannot use probes", "they need root on the host; run prof with sudo");
  CallOutput output{.least_ns = recording.slower_than_ns.value_or(0)};
  std::optional<BusyThreads> busy;
  if (recording.slower_than_ns) {
    busy = PROF_TRY(BusyThreads::create(output.least_ns));
    PROF_TRY(ask_for_wall_time(*busy, asked.sampling, output));
  }

  const std::unique_ptr<Session> session = PROF_TRY(open_session(asked, kernel, roots));
  const std::vector<RecordedEvent>& events = session->opened.all();
  const auto event = static_cast<size_t>(std::ranges::find_if(events, holds_timed_calls) - events.begin());
  BpfOutput counters = PROF_TRY(BpfOutput::create(session->events, event));
  output.events = &counters.map();
  const auto timing = PROF_TRY(LatencySession::open(options, session->target, session->cgroups, kernel, roots, output));
  // A command counts from its exec, as its events do.
  if (!measurement.target.command.empty() && !measurement.run.delayed()) PROF_TRY(timing->turn(true));

  const bool knows_threads = busy && !in_nested_pid_namespace(roots);
  CallSampler sampler(*timing, counters, measurement, output.least_ns, knows_threads ? &*busy : nullptr);
  CallTeller teller(measurement.run);
  RecordOutcome recorded = PROF_TRY(record(*session, asked, roots, teller, nullptr, &sampler));
  return CallRecordingOutcome{{PROF_TRY(std::move(sampler.result)), recorded.exit_status}, std::move(recorded)};
}

}  // namespace prof
