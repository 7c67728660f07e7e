#include "base/units.h"
#include "events/pt_terms.h"
#include "flight/flight_recorder.h"
#include "flight/snapshot_triggers.h"
#include "prof/command.h"
#include "prof/flight_flags.h"
#include "prof/measurement_flags.h"
#include "prof/sampling_flags.h"
#include "prof/status_line.h"
#include "recorder/recorder.h"

namespace prof {
namespace {

constexpr u64 kHighestLevel = 22;

std::string describe(const RecordProgress& progress) {
  const u64 lost = progress.totals.lost.samples;
  std::string taken = count_of(progress.totals.samples, "sample");
  if (progress.trace_bytes)
    taken =
        format_size(*progress.trace_bytes) + " of trace" + (progress.totals.samples + lost == 0 ? "" : " and " + taken);
  return fmt::format("{}{} in {:.1f} s, {}", taken, lost == 0 ? "" : fmt::format(" ({} lost)", format_count(lost)),
                     static_cast<double>(progress.elapsed_ns) / kNsPerSecond, format_size(progress.file_bytes));
}

// Tells on stderr, above the line of progress.
class RecordTeller : public RecordListener {
 public:
  RecordTeller(bool quiet, bool beside_command) : quiet_(quiet), status_(beside_command) {}

  void notice(const Notice& notice) override {
    if (!quiet_) loss(notice);
  }
  void loss(const Notice& notice) override {
    status_.clear();
    tell(notice);
  }
  bool wants_progress() const override { return shows_progress_; }
  void progress(const RecordProgress& now) override { status_.show("prof: recording: " + describe(now)); }

 private:
  const bool quiet_;
  const bool shows_progress_ = !quiet_ && StatusLine::possible();
  StatusLine status_;
};

class RecordCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    declare_measurement_flags(line, options_.measurement, [this](std::string_view filter) {
      return claim_trigger_filter(flight_, options_.measurement.events, filter);
    });
    line.section("Target");
    line.flag("--per-thread", "one ring for each thread, not each CPU; children are not followed",
              options_.measurement.target.per_thread);
    declare_sampling_flags(line, options_.sampling);
    line.section("Wall time");
    line.flag("--wall", "record where threads wait too, and for how long", options_.sampling.wall);
    line.flag("--wakers", "with --wall, record the stack of whoever ends each wait", options_.sampling.wakers);
    line.flag("--no-wakeups", "with --wall, leave out wake-ups, which are taken from the whole machine",
              options_.sampling.wake_ups, false);

    declare_flight_flags(line, flight_, options_.measurement.events);

    line.section("Output");
    line.option("-o,--output", "FILE",
                "the recording (default perf.data); the last one becomes FILE.old;\n- is standard output, and the "
                "command's then goes to stderr",
                options_.output);
    line.optional("-z,--compression-level", "LEVEL", "the zstd level, from 1 (the default) to 22", false,
                  [this](std::optional<std::string_view> text) -> Status {
                    options_.compression_level =
                        static_cast<int>(PROF_TRY(parse_count(text.value_or("1"), 0, kHighestLevel)));
                    return {};
                  });
    line.flag("--no-compress", "write plain records, for readers without zstd",
              [this] { options_.compression_level = 0; });
    line.flag("-q,--quiet", "print only errors and losses", quiet_);
    line.examples(R"(  prof record -- ./server --port 8080     a command and its children
  prof record -p 1234 --duration 30       a running process, for 30 seconds
  prof record -a -G web.service           one cgroup, until Ctrl-C
  prof record --wall -- ./client          its time off the CPU too
  prof record -e sched:sched_switch -a -- sleep 1
  prof record -e intel_pt//u -- ./server  every branch, with Intel PT
  prof record -a --trigger kmem_activity  leave a capture of each spell of memory pressure
)");
  }

  Result<int> run(const Invocation& invocation) override {
    options_.command_line = invocation.argv;
    options_.measurement.target.command = invocation.operands;
    options_.measurement.run.stdout_to_stderr = options_.output == "-";
    const bool triggered = !flight_.options.triggers.empty();
    if (!options_.sampling.wake_ups && !options_.sampling.wall) return fail_usage("--no-wakeups needs --wall");
    if (options_.sampling.wakers && !options_.sampling.wall) return fail_usage("--wakers needs --wall");
    if (options_.sampling.wakers && !options_.sampling.wake_ups)
      return fail_usage("--wakers cannot go with --no-wakeups", "leave out one of them");
    if (triggered && options_.sampling.wall) {
      return fail_usage("--wall cannot go with --trigger: a capture would lack the start of every long wait",
                        "record with --wall --duration TIME");
    }
    RecordTeller teller(quiet_, !invocation.operands.empty());
    options_.measurement.run.tell = [&](const Notice& notice) { teller.loss(notice); };
    if (triggered && std::ranges::none_of(options_.measurement.events, asks_for_trace))
      return run_with_triggers(teller);
    if (!triggered && !flight_.needs_trigger.empty()) return fail_usage(flight_.needs_trigger + " needs --trigger");
    if (!flight_.needs_history.empty()) {
      return fail_usage(flight_.needs_history + " cannot go with Intel PT",
                        "a trigger adds a snapshot to the one recording, and -m ,SIZE says how far back that reaches");
    }

    const std::unique_ptr<Kernel> kernel = make_running_kernel();
    const RecordOutcome outcome =
        PROF_TRY(triggered ? record_triggered_snapshots(options_, flight_.options, *kernel, Roots(), teller)
                           : record(options_, *kernel, Roots(), teller));
    teller.notice({fmt::format("wrote {}: {}", outcome.path, describe(outcome.final))});
    return outcome.exit_status;
  }

 private:
  Result<int> run_with_triggers(RecordingListener& teller) {
    const FlightOutcome outcome =
        PROF_TRY(run_flight_recorder(options_, flight_.options, *make_running_kernel(), Roots(), teller));
    const std::string failed =
        outcome.failed_captures == 0 ? "" : fmt::format(", and lost {}", outcome.failed_captures);
    teller.notice({fmt::format("wrote {}{}", count_of(outcome.captures, "capture"), failed)});
    return outcome.exit_status;
  }

  RecordOptions options_;
  FlightFlags flight_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace prof
