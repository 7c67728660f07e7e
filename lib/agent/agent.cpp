#include "agent/agent.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "agent/interval_writer.h"
#include "agent/sieve.h"
#include "base/units.h"
#include "flight/flight_recorder.h"
#include "host/processes.h"

namespace prof {
namespace {

constexpr int kAgentOwnMappingFrom = 256 << 10;

// Hands the samples to the intervals' writer, and all that it is given to the flight recorder's sink, if there is one.
class AgentSink : public RecordingSink {
 public:
  AgentSink(Supervisor& supervisor, std::unique_ptr<RecordingSink> flight, Thinning thinning, int compression_level,
            const AgentOptions& options, AgentListener& listener, AgentOutcome& outcome)
      : supervisor_(supervisor),
        flight_(std::move(flight)),
        functions_(supervisor.tracker()),
        sieve_{sampled_,
               {functions_.kernel_symbols(), in_nested_pid_namespace(supervisor.tracker().roots())},
               thinning,
               options.every_ns},
        setup_{options,
               compression_level,
               supervisor.tracker(),
               functions_,
               backlog_,
               listener,
               [this](Notice notice) { post(std::move(notice)); },
               outcome} {}

  ~AgentSink() override { end_writer(monotonic_ns()); }

  std::unique_ptr<RecordConsumer> make_stage(RingFamily family) override {
    return make_sieve_stage(sieve_, backlog_, family == kSideBandRings,
                            flight_ ? flight_->make_stage(family) : nullptr);
  }

  // The notices so far are of the setting up, and hold for every interval.
  Status tracking_started() override try {
    Metadata metadata = supervisor_.session().metadata;
    for (RecordedEvent& event : metadata.events) {
      if (sieve_.thinning.applies_to(event.attr)) event.attr.sample_freq = sieve_.thinning.kept;
    }
    writer_ = std::thread(&IntervalWriter::run, std::make_unique<IntervalWriter>(setup_, std::move(metadata)));
    return {};
  } catch (const std::system_error& error) {
    return fail_errno(error.code().value(), "cannot start the recorder's threads", "raise the limit on tasks");
  }

  void run_started() override {
    if (flight_) flight_->run_started();
  }

  Status before_wait(Wait& wait) override {
    if (flight_) PROF_TRY(flight_->before_wait(wait));
    wait.polled.push_back({posted_.get(), POLLIN});
    return {};
  }

  Status after_wait(Wait& wait) override {
    tell_posted();
    if (flight_) return flight_->after_wait(wait);
    if (wait.signalled) setup_.listener.notice({"SIGUSR2 is ignored without --trigger signal"});
    return {};
  }

  void warned(const Notice& notice) override {
    if (writer_.joinable()) backlog_.warn(notice);
  }

  void stopping() override {
    stopped_ns_ = monotonic_ns();
    if (flight_) flight_->stopping();
  }

  // The closing records have the whole run's losses, most of which are in earlier intervals.
  Status finish(const Closing& closing) override {
    const u64 last_ns = std::max(stopped_ns_, supervisor_.totals().sample_times.value_or(TimeRange{0, 0}).last_ns);
    const Thinning thinning = sieve_.thinning.applies_to(sampled_[0].attr) ? sieve_.thinning : Thinning();
    Buffer losses;
    encode_loss(sampled_[0], thinning.kept_of(closing.unreported.samples), last_ns, losses);
    encode_loss(sampled_.all().back(), closing.unreported.side_band, last_ns, losses);
    backlog_.add(losses);
    end_writer(last_ns + 1);
    tell_posted();
    return flight_ ? flight_->finish(closing) : Status();
  }

  u64 needs_past_since_ns() const override {
    return std::min(backlog_.needs_past_since_ns(), flight_ ? flight_->needs_past_since_ns() : Wait::kForever);
  }

  Status finish_round() override {
    backlog_.finish_round();
    return flight_ ? flight_->finish_round() : Status();
  }

  u64 keep_up() override { return flight_ ? flight_->keep_up() : Wait::kForever; }

 private:
  void end_writer(u64 end_ns) {
    backlog_.close(end_ns);
    if (writer_.joinable()) writer_.join();
  }

  // Not by Supervisor::wake(), as the flight recorder counts rounds by that.
  void post(Notice notice) {
    to_tell_.push(std::move(notice));
    ::eventfd_write(posted_.get(), 1);
  }

  void tell_posted() {
    eventfd_t count = 0;
    ::eventfd_read(posted_.get(), &count);
    while (const std::optional<Notice> notice = to_tell_.try_pop()) setup_.listener.loss(*notice);
  }

  Supervisor& supervisor_;
  const std::unique_ptr<RecordingSink> flight_;  // null without triggers
  const EventTable sampled_{supervisor_.session().metadata.events};
  FunctionCache functions_;
  const Sieve sieve_;
  Backlog backlog_{sampled_};
  const Fd posted_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Queue<Notice> to_tell_;
  const IntervalWriter::Setup setup_;
  u64 stopped_ns_ = 0;
  std::thread writer_;
};

// With triggers the events run at the flight recorder's rate, and the intervals get a share of the samples.
Result<Thinning> plan_agent(RecordOptions& record, const AgentOptions& options) {
  SamplingOptions& sampling = record.sampling;
  if (sampling.keep_stacks)
    return fail_usage("--keep-stacks cannot go with 'prof agent'", "its recordings hold call chains");
  if (sampling.clock != CLOCK_MONOTONIC)
    return fail_usage("'prof agent' samples on the monotonic clock", "leave out -k; each file has the time of day");
  TargetRequest& target = record.measurement.target;
  target.all_cpus |= target.command.empty() && target.pids.empty() && target.tids.empty() && !target.cpus;
  sampling.all_cgroups = true;
  PROF_TRY(plan_to_be_left_running(record, AgentOptions::kDefaultFrequency));
  record.output = options.dir + "/captures/";

  const u64 wanted = sampling.frequency.value_or(AgentOptions::kDefaultFrequency);
  if (options.flight.triggers.empty() || sampling.period || wanted >= FlightOptions::kDefaultFrequency)
    return Thinning();
  (sampling.frequency ? *sampling.frequency : sampling.default_frequency) = FlightOptions::kDefaultFrequency;
  return Thinning{FlightOptions::kDefaultFrequency, wanted};
}

}  // namespace

std::string describe_cost(const AgentCost& cost) {
  constexpr double kNsPerDay = 86400e9;
  const auto elapsed_ns = static_cast<double>(std::max<u64>(cost.elapsed_ns, 1));
  return fmt::format("{:.2f}% of {}, {} of memory, {} a day",
                     100 * static_cast<double>(cost.cpu_ns) / elapsed_ns / cost.cpus, count_of(cost.cpus, "CPU"),
                     format_size(cost.resident_bytes),
                     format_size(static_cast<u64>(static_cast<double>(cost.written_bytes) * kNsPerDay / elapsed_ns)));
}

Result<AgentOutcome> run_agent(RecordOptions record, const AgentOptions& options, Kernel& kernel, const Roots& roots,
                               AgentListener& listener) {
  const Thinning thinning = PROF_TRY(plan_agent(record, options));
  // Left to itself the allocator raises this threshold, and each thread would keep the largest table that it has read.
  ::mallopt(M_MMAP_THRESHOLD, kAgentOwnMappingFrom);
  const std::unique_ptr<Session> session = PROF_TRY(open_session(record, kernel, roots));
  std::unique_ptr<FlightRecorder> flight;
  if (!options.flight.triggers.empty()) {
    if (::mkdir(record.output.c_str(), 0700) != 0 && errno != EEXIST) {
      const int error = errno;
      return fail_errno(error, "cannot make " + record.output);
    }
    flight = PROF_TRY(FlightRecorder::open(*session, record, options.flight, roots, listener));
  }
  AgentOutcome outcome;
  Supervisor supervisor(*session, roots, Supervisor::Past::Forgotten, listener,
                        flight ? Supervisor::Effort::Full : Supervisor::Effort::Least);
  std::unique_ptr<RecordingSink> history;
  if (flight) history = PROF_TRY(flight->make_sink(supervisor, FlightRecorder::Role::Guest));
  PROF_TRY(supervisor.start(std::make_unique<AgentSink>(supervisor, std::move(history), thinning,
                                                        record.compression_level, options, listener, outcome)));
  const Result<RunOutcome> ran = supervisor.run();
  const FlightOutcome captures = flight ? flight->conclude() : FlightOutcome();
  if (!ran) return fail(ran.error());
  outcome.captures = captures.captures;
  outcome.failed_captures = captures.failed_captures;
  outcome.exit_status = outcome.lost_intervals + outcome.failed_captures != 0 ? 1 : ran->exit_status;
  return outcome;
}

}  // namespace prof
