#include "prof/measurement_flags.h"

#include <climits>

#include "base/text.h"
#include "base/typed_text.h"
#include "base/units.h"
#include "events/pt_terms.h"
#include "prof/command.h"
#include "profile/clock_time.h"

namespace prof {
namespace {

// The comma in a regular expression's {1,3} separates nothing.
void append_patterns(std::string_view list, std::vector<std::string>& patterns) {
  bool in_braces = false;
  patterns.emplace_back();
  for (const char c : list) {
    if (c == '{' || c == '}') in_braces = c == '{';
    if (c == ',' && !in_braces) {
      patterns.emplace_back();
    } else {
      patterns.back() += c;
    }
  }
}

void declare_events(CommandLine& line, std::vector<EventRequest>& events, const FilterClaim& claim) {
  line.option("-e,--event", "EVENTS", "the events to measure; 'prof list' shows them",
              [&events](std::string_view text) -> Status {
                events.push_back({std::string(text)});
                return {};
              });
  line.option("--filter", "FILTER", "a filter for the tracepoints of the -e before it; in record, also for Intel PT",
              [&events, claim](std::string_view text) -> Status {
                if (std::optional<Status> claimed = claim ? claim(text) : std::nullopt) return *claimed;
                if (events.empty()) return fail("it must follow the -e that it applies to");
                if (trim(text).empty()) return fail("the filter is empty");
                std::string& filter = events.back().filter;
                if (!filter.empty() && asks_for_trace(events.back())) {
                  filter += fmt::format(",{}", text);
                  return {};
                }
                filter = filter.empty() ? std::string(text) : fmt::format("({}) && ({})", filter, text);
                return {};
              });
}

Result<double> parse_overhead_percent(std::string_view text) {
  text = trim(text);
  if (text.ends_with('%')) text.remove_suffix(1);
  const std::optional<double> percent = parse_double(text);
  if (!percent || *percent <= 0 || *percent > 100)
    return fail(fmt::format("'{}' is not a percentage above 0 and up to 100", text), "100 turns the limit off");
  return *percent;
}

void declare_overhead_limit(CommandLine& line, Measurement& measurement) {
  line.option("--max-overhead", "PERCENT",
              "remove probes when they take more of the target's time than this (default 10; 100 for no limit)",
              store_parsed(measurement.max_overhead_percent, parse_overhead_percent));
}

void declare_target(CommandLine& line, TargetRequest& target, CgroupRequest& cgroups) {
  line.option("-p,--pid", "PIDS", "running processes, with all their threads", append_ids(target.pids));
  line.option("-t,--tid", "TIDS", "running threads", append_ids(target.tids));
  line.flag("-a,--all-cpus", "every CPU (the default without a command or tasks)", target.all_cpus);
  line.option("-C,--cpu", "CPUS", "these CPUs, as in 0,2-5", [&target](std::string_view text) -> Status {
    CpuList cpus = PROF_TRY(parse_cpu_list(text));
    if (cpus.empty()) return fail("the list of CPUs is empty", "write it like 0,2-5");
    target.cpus = std::move(cpus);
    return {};
  });
  line.option("-G,--cgroup", "CGROUPS", "cgroups, paired with the events by position; an empty name is no filter",
              [&target, &cgroups](std::string_view list) -> Status {
                for (const std::string_view name : split(list, ',')) cgroups.paired.emplace_back(name);
                target.has_cgroups = true;
                return {};
              });
  line.option("--for-each-cgroup", "CGROUPS", "every event in each of these cgroups: names or regular expressions",
              [&target, &cgroups](std::string_view list) -> Status {
                append_patterns(list, cgroups.for_each);
                target.has_cgroups = true;
                return {};
              });
  line.flag("-i,--no-inherit", "leave out the threads and processes that the target starts", target.inherit, false);
  line.flag("--inherit", "include them (the default, except when sampling with -t)",
            [&target] { target.inherit = target.inherit_given = true; });
}

void declare_delay(CommandLine& line, RunOptions& run) {
  line.option("-D,--delay", "MS", "start measuring after this many milliseconds, or a time like 2s",
              [&run](std::string_view text) -> Status {
                run.start_disabled = text == "-1";
                run.delay_ns = run.start_disabled ? 0 : PROF_TRY(parse_duration_ns(text, kNsPerMs));
                return {};
              });
}

void declare_control(CommandLine& line, RunOptions& run) {
  line.option("--control", "CHANNEL",
              "take enable, disable, stop and, in record, snapshot from fifo:CONTROL[,ACK]\nor fd:CONTROL[,ACK]; with "
              "-D -1, start "
              "disabled",
              run.control);
}

}  // namespace

CommandLine::Handler append_ids(std::vector<int>& ids) {
  return [&ids](std::string_view list) -> Status {
    const std::vector<std::string_view> items = split_list(list);
    if (items.empty()) return fail("the list of ids is empty", "if it came from pgrep or pidof, nothing matched");
    for (const std::string_view text : items) {
      const std::optional<u64> id = parse_u64(text);
      if (!id || *id == 0 || *id > INT_MAX) {
        return fail(fmt::format("'{}' is not a process or thread id", text),
                    "give numbers, as in -p 812,4242 or -p \"$(pgrep nginx)\"");
      }
      ids.push_back(static_cast<int>(*id));
    }
    return {};
  };
}

Result<u64> parse_typed_duration(std::string_view text) {
  Result<u64> ns = parse_duration_ns(trim(text));
  const std::optional<u64> in_words = ns ? std::nullopt : parse_clock_length(text);
  return in_words ? Result<u64>(*in_words) : ns;
}

void declare_duration_flag(CommandLine& line, RunOptions& run) {
  line.option("--duration", "TIME", "stop after this many seconds, or a time like 500ms or 2m",
              [&run](std::string_view text) -> Status {
                run.duration_ns = PROF_TRY(parse_typed_duration(text));
                if (run.duration_ns == 0U) return fail("it must be longer than 0");
                return {};
              });
}

void declare_events_and_target(CommandLine& line, Measurement& measurement, const FilterClaim& claim) {
  measurement.run.tell = [](const Notice& notice) { tell(notice); };
  line.operands("[--] [COMMAND [ARGUMENTS]]");
  line.section("Events");
  declare_events(line, measurement.events, claim);
  declare_overhead_limit(line, measurement);
  line.section("Target");
  declare_target(line, measurement.target, measurement.cgroups);
}

void declare_target_and_timing(CommandLine& line, Measurement& measurement) {
  measurement.run.tell = [](const Notice& notice) { tell(notice); };
  line.operands("[--] [COMMAND [ARGUMENTS]]");
  line.section("Target");
  declare_target(line, measurement.target, measurement.cgroups);
  line.section("Timing");
  declare_delay(line, measurement.run);
  declare_duration_flag(line, measurement.run);
  line.section("Options");
  declare_overhead_limit(line, measurement);
}

void declare_measurement_flags(CommandLine& line, Measurement& measurement, const FilterClaim& claim) {
  declare_events_and_target(line, measurement, claim);
  line.section("Timing");
  declare_delay(line, measurement.run);
  declare_control(line, measurement.run);
  declare_duration_flag(line, measurement.run);
  line.section("Options");
}

}  // namespace prof
