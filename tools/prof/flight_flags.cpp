#include "prof/flight_flags.h"

#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "flight/history.h"
#include "flight/trigger_syntax.h"

namespace prof {
namespace {

Result<u64> parse_seconds(std::string_view text) { return parse_duration_ns(text); }

Result<u64> parse_positive(std::string_view text) { return parse_count(text, 1, ~u32{0}); }

// The recorder locks twice this.
Result<u64> parse_history_size(std::string_view text) {
  const u64 bytes = PROF_TRY(parse_size(text));
  const u64 least = 2 * History::kChunkSize;
  const u64 most = static_cast<u64>(::sysconf(_SC_PHYS_PAGES)) * page_size() / 8;
  if (bytes >= least && bytes <= most) return bytes;
  return fail(fmt::format("'{}' is not between {} and {}, an eighth of the machine's memory", text, format_size(least),
                          format_size(most)));
}

Status add_trigger_filter(TriggerRequest& trigger, std::string_view filter) {
  if (trim(filter).empty()) return fail("the filter is empty");
  trigger.filter = both_filters(trigger.filter, filter);
  return check_trigger(trigger);
}

}  // namespace

std::optional<Status> claim_trigger_filter(FlightFlags& flags, const std::vector<EventRequest>& events,
                                           std::string_view filter) {
  if (flags.options.triggers.empty() || events.size() != flags.events_before_trigger) return std::nullopt;
  TriggerRequest& trigger = flags.options.triggers.back();
  const Result<ParsedTrigger> parsed = parse_trigger(trigger);
  if (!events.empty() && parsed && parsed->kind != ParsedTrigger::Kind::Tracepoint) return std::nullopt;
  return add_trigger_filter(trigger, filter);
}

void declare_flight_flags(CommandLine& line, FlightFlags& flags, const std::vector<EventRequest>& events) {
  FlightOptions& options = flags.options;
  line.section("Flight recorder");
  line.option("--trigger", "WHAT",
              "sample into memory, and write a capture on kmem_activity, oom, signal,\npsi:memory|cpu|io[:THRESHOLD] "
              "or a tracepoint; may be repeated",
              [&flags, &options, &events](std::string_view text) {
                flags.events_before_trigger = events.size();
                options.triggers.push_back({std::string(text)});
                return check_trigger(options.triggers.back());
              });
  line.suggest({"kmem_activity", "oom", "signal", "psi:memory", "psi:cpu", "psi:io"});
  const auto option = [&](std::string_view name, std::string_view value, std::string_view help,
                          CommandLine::Handler handler) {
    line.option(name, value, help, [&flags, name, handler = std::move(handler)](std::string_view text) {
      if (name != "--min-free" || !flags.min_free_stands_alone) flags.needs_trigger = name;
      if (name != "--trigger-filter" && name != "--cooldown" && name != "--max-captures") flags.needs_history = name;
      return handler(text);
    });
  };
  option("--trigger-filter", "FILTER", "a filter for the tracepoint of the --trigger before it",
         [&options](std::string_view text) -> Status {
           if (options.triggers.empty()) return fail("it must follow the --trigger that it applies to");
           return add_trigger_filter(options.triggers.back(), text);
         });
  option("--before", "TIME", "how much to keep from before a trigger (default 10s)",
         store_parsed(options.before_ns, parse_seconds));
  option("--after", "TIME", "and from after it (default 2s)", store_parsed(options.after_ns, parse_seconds));
  option("--cooldown", "TIME", "the least time from one trigger to the next (default 60s)",
         store_parsed(options.cooldown_ns, parse_seconds));
  option("--history", "SIZE", "the memory that holds the samples (default: enough for those times)",
         store_parsed(options.history_bytes, parse_history_size));
  option("--max-captures", "N", "end after N captures", store_parsed(options.max_captures, parse_positive));
  option("--keep", "N", "keep only this run's latest N captures", store_parsed(options.keep, parse_positive));
  option("--min-free", "SIZE", "the disk space to leave free (default: a tenth of it, up to 1G)",
         store_parsed(options.min_free_bytes, parse_size));
  option("--on-capture", "COMMAND", "a shell command to run on each capture, with its path added as an argument",
         [&options](std::string_view text) {
           options.on_capture = text;
           return Status();
         });
}

}  // namespace prof
