#include "agent/agent.h"

#include "agent/cgroup_labeller.h"
#include "agent/folder_keeper.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "prof/command.h"
#include "prof/flight_flags.h"
#include "prof/measurement_flags.h"
#include "prof/push_flags.h"
#include "prof/sampling_flags.h"
#include "profile/clock_time.h"
#include "push/pusher.h"

namespace prof {
namespace {

constexpr u64 kShortestIntervalNs = 100 * kNsPerMs;
constexpr u64 kAgentHourNs = 3600 * kNsPerSecond;
constexpr u64 kSmallestFolderBytes = 64 << 10;

// A length that is misread as shorter would delete the history, so what could mean two things is refused.
Result<u64> parse_retention(std::string_view text) {
  text = trim(text);
  if (parse_double(text))
    return fail(fmt::format("'{}' has no unit", text), fmt::format("write it like {0}d or {0}h", text));
  if (text.ends_with('M'))
    return fail(fmt::format("'{}' could mean minutes or months", text), "write it like 30min or 30d");
  if (const std::optional<u64> ns = parse_clock_length(text)) return *ns;
  return fail(fmt::format("'{}' is not a duration", text), "give minutes, hours, days or weeks, as in 12h or '7 days'");
}

Result<u64> parse_agent_interval(std::string_view text) {
  const u64 ns = PROF_TRY(parse_typed_duration(text));
  if (ns >= kShortestIntervalNs && ns <= 24 * kAgentHourNs) return ns;
  return fail(fmt::format("'{}' is not between 100ms and a day", text));
}

Result<u64> parse_folder_size(std::string_view text) {
  const u64 bytes = PROF_TRY(parse_size(text));
  if (bytes >= kSmallestFolderBytes) return bytes;
  return fail(fmt::format("{} is too small to hold an interval", format_size(bytes)), "write it like 500M or 2G");
}

// Joins the agent to its folder, its labels and its sender, and writes its log.
class AgentWiring : public AgentListener {
 public:
  AgentWiring(FolderKeeper& keeper, Pusher* pusher, std::string host_root, std::string opening, bool quiet)
      : keeper_(keeper),
        pusher_(pusher),
        labeller_(std::move(host_root)),
        opening_(std::move(opening)),
        quiet_(quiet) {}

  void notice(const Notice& notice) override {
    if (!quiet_) tell(notice);
  }
  void loss(const Notice& notice) override { tell(notice); }

  Status make_room(const std::string& growing_path) override {
    if (!opening_.empty()) notice({std::exchange(opening_, {})});
    return keeper_.make_room(growing_path);
  }
  std::optional<CgroupLabel> label(const std::string& cgroup_path) override { return labeller_.label(cgroup_path); }
  void finished(const FinishedInterval& interval) override {
    keeper_.add(interval.path);
    if (pusher_) pusher_->finished(interval.path);
    if (interval.cost.elapsed_ns < next_cost_ns_) return;
    notice({"so far the agent has used " + describe_cost(interval.cost)});
    next_cost_ns_ = interval.cost.elapsed_ns + 24 * kAgentHourNs;
  }

 private:
  FolderKeeper& keeper_;
  Pusher* const pusher_;  // null without --push
  CgroupLabeller labeller_;
  std::string opening_;  // told once sampling has begun
  const bool quiet_;
  u64 next_cost_ns_ = kAgentHourNs;
};

class AgentCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.section("History");
    line.option("--dir", "DIR", "the folder for the recordings; it is made if need be", options_.dir);
    line.option("--every", "TIME", "the length of each recording (default 60s)",
                store_parsed(options_.every_ns, parse_agent_interval));
    line.option("--keep-for", "TIME", "remove recordings and captures that are older (default 7d)",
                store_parsed(limits_.keep_for_ns, parse_retention));
    line.option("--max-size", "SIZE", "remove the oldest to keep the folder within this (default 1G)",
                store_parsed(limits_.max_bytes, parse_folder_size));
    line.option("--host-root", "DIR", "where the node's /var and /etc are, for the names of containers (default /)",
                host_root_);

    declare_events_and_target(line, record_.measurement, [this](std::string_view filter) {
      return claim_trigger_filter(flight_, record_.measurement.events, filter);
    });
    record_.sampling.default_frequency = AgentOptions::kDefaultFrequency;
    declare_rate_flags(line, record_.sampling);
    line.option("--call-graph", "MODE", "auto (the default), dwarf[,SIZE], fp[,DEPTH] or none",
                [this](std::string_view text) { return parse_stack_mode(text, record_.sampling); });
    line.suggest({"auto", "dwarf", "fp", "none"});
    line.option("-m,--mmap-pages", "PAGES", "each CPU's ring, in pages or as a size such as 4M",
                store_parsed(record_.sampling.ring_pages, parse_ring_pages));
    flight_.min_free_stands_alone = true;
    declare_flight_flags(line, flight_, record_.measurement.events);
    declare_push_flags(line, push_);
    line.section("Options");
    declare_duration_flag(line, record_.measurement.run);
    line.flag("-q,--quiet", "print only errors, losses and what happens to the folder", quiet_);
    line.examples(R"(  prof agent --dir /var/lib/prof-agent                  the last week of this machine
  prof agent --dir history --keep-for 2d -G web.service  two days of one service
  prof agent --dir history --trigger psi:memory         with a capture of each memory stall
  prof report -i history --since 03:10 --until 03:20    what happened at 03:15
)");
  }

  Result<int> run(const Invocation& invocation) override {
    PROF_TRY(complete_push_options(push_));
    PROF_TRY(check_flags(invocation));
    record_.command_line = invocation.argv;
    record_.measurement.target.command = invocation.operands;
    options_.flight = flight_.options;
    limits_.every_ns = options_.every_ns;
    limits_.min_free_bytes = flight_.options.min_free_bytes;

    const auto say = [](const Notice& notice) { tell(notice); };
    FolderKeeper keeper = PROF_TRY(FolderKeeper::open(options_.dir, limits_, {.tell = say}));
    std::unique_ptr<Pusher> pusher;
    if (!push_.url.empty()) pusher = PROF_TRY(Pusher::start(push_, options_.dir, say));
    AgentWiring wiring(keeper, pusher.get(), host_root_,
                       fmt::format("writing a recording to {} every {}, and keeping {} or {}", options_.dir,
                                   format_clock_length(limits_.every_ns), format_clock_length(limits_.keep_for_ns),
                                   format_size(limits_.max_bytes)),
                       quiet_);
    const AgentOutcome outcome = PROF_TRY(run_agent(record_, options_, *make_running_kernel(), Roots(), wiring));
    if (pusher) pusher->stop();
    keeper.finish();
    wiring.notice({describe_outcome(outcome)});
    return outcome.exit_status;
  }

 private:
  Status check_flags(const Invocation& invocation) {
    if (options_.dir.empty()) {
      return fail_usage(
          invocation.operands.empty()
              ? "the agent needs a folder for its recordings"
              : fmt::format("the agent needs a folder, and takes '{}' for a command to run", invocation.operands[0]),
          "name it with --dir, as in: prof agent --dir /var/lib/prof-agent");
    }
    while (options_.dir.size() > 1 && options_.dir.ends_with('/')) options_.dir.pop_back();
    // As in "--every 5 min".
    if (!invocation.operands.empty() && std::ranges::count(invocation.argv, "--") == 0 &&
        parse_clock_length("1" + invocation.operands[0]) && invocation.operands[0].size() > 1) {
      return fail_usage(fmt::format("'{}' would be taken for a command to run", invocation.operands[0]),
                        "join a unit to its number, as in --every 5min, or put -- before a command");
    }
    if (limits_.keep_for_ns < options_.every_ns) {
      return fail_usage(fmt::format("--keep-for ({}) is shorter than one interval ({})",
                                    format_clock_length(limits_.keep_for_ns), format_clock_length(options_.every_ns)),
                        "raise it, or shorten --every");
    }
    if (flight_.options.triggers.empty() && !flight_.needs_trigger.empty())
      return fail_usage(flight_.needs_trigger + " needs --trigger");
    if (!host_root_.empty()) PROF_TRY(open_file(host_root_, O_PATH | O_DIRECTORY));
    return {};
  }

  std::string describe_outcome(const AgentOutcome& outcome) const {
    const auto tally = [](u64 written, std::string_view noun, u64 lost) {
      return count_of(written, noun) + (lost == 0 ? "" : fmt::format(" ({} lost)", format_count(lost)));
    };
    std::string written = tally(outcome.intervals, "interval", outcome.lost_intervals);
    if (!options_.flight.triggers.empty())
      written += " and " + tally(outcome.captures, "capture", outcome.failed_captures);
    return fmt::format("wrote {}, and used {}", written, describe_cost(outcome.cost));
  }

  RecordOptions record_;
  AgentOptions options_;
  FolderLimits limits_;
  FlightFlags flight_;
  PushOptions push_;
  std::string host_root_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> make_agent_command() { return std::make_unique<AgentCommand>(); }

}  // namespace prof
