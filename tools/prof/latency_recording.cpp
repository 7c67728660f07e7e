#include "prof/latency_recording.h"

#include <sys/stat.h>

#include "base/text.h"
#include "base/units.h"
#include "load/selection.h"
#include "perfdata/spool.h"
#include "prof/output.h"
#include "prof/sampling_flags.h"

namespace prof {
namespace {

// "10ms", "1.5 s", "500µs". A call may take nanoseconds or minutes, so no unit goes without saying.
Result<u64> parse_call_duration(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"µs", "us"}, {"μs", "us"}, {"nsec", "ns"}, {"usec", "us"}, {"msec", "ms"}, {"sec", "s"}, {"min", "m"}};
  text = trim(text);
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  std::string unit(trim(text.substr(number.size())));
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  for (const auto& [spelling, usual] : kSpellings) {
    if (unit == spelling) unit = usual;
  }
  const Result<u64> ns = parse_duration_ns(std::string(number) + unit);
  if (!ns)
    return fail(fmt::format("'{}' is not a duration", text), "give a number and a unit, as in 500us, 10ms or 1.5s");
  if (unit.empty() && *ns != 0)
    return fail(fmt::format("'{}' has no unit", text), fmt::format("write {0}us, {0}ms or {0}s", number));
  return *ns;
}

Result<SlowCalls> read_slow_calls(const std::string& path) {
  const Recording recording = PROF_TRY(Recording::open(path));
  const SelectedProfile selected = PROF_TRY(load_selection({recording}, {}));
  tell(selected.profile.damage);
  return summarize_slow_calls(recording, selected.profile);
}

}  // namespace

void LatencyRecording::declare(CommandLine& line) {
  SamplingOptions& sampling = options_.record.sampling;
  line.section("Stacks");
  line.option("-o,--output", "FILE", "keep a recording in which each call weighs its duration, under its callers",
              [this](std::string_view path) -> Status {
                if (path == "-") return fail("standard output is for the results", "name a file");
                path_ = path;
                return {};
              });
  line.option("--slower-than", "TIME", "keep only the calls that take this long, and show where their time went",
              store_parsed(options_.slower_than_ns, parse_call_duration));
  line.option("--call-graph", "MODE", "auto (the default), dwarf[,SIZE] or fp[,DEPTH]",
              [&sampling](std::string_view text) -> Status {
                PROF_TRY(parse_stack_mode(text, sampling));
                if (sampling.call_graph != CallGraph::None) return {};
                return fail("a recording of calls is there for their stacks", "leave out -o and --slower-than instead");
              });
  line.suggest({"auto", "dwarf", "fp"});
  line.option("-m,--mmap-pages", "PAGES", "each CPU's ring, in pages or as a size such as 4M",
              store_parsed(sampling.ring_pages, parse_ring_pages));
}

Status LatencyRecording::check(const LatencyOptions& options) const {
  const SamplingOptions& sampling = options_.record.sampling;
  if (!path_ && !options_.slower_than_ns && (sampling.call_graph_asked || sampling.ring_pages))
    return fail_usage(fmt::format("{} needs -o or --slower-than", sampling.ring_pages ? "-m" : "--call-graph"));
  if (!options_.slower_than_ns) return {};
  if (options.measurement.target.cpus) {
    return fail_usage("--slower-than cannot go with -C: a thread that ran on another CPU would seem to be waiting",
                      "time the calls on every CPU");
  }
  struct stat status {};
  if (path_ && ::stat(path_->c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
    return fail_usage(fmt::format("--slower-than must read {} back, and it is not a file", *path_), "leave out -o");
  return {};
}

Result<LatencyRecording::Outcome> LatencyRecording::run(const LatencyOptions& options, const Invocation& invocation) {
  PROF_TRY(check(options));
  const std::unique_ptr<Kernel> kernel = make_running_kernel();
  if (!path_ && !options_.slower_than_ns) return Outcome{PROF_TRY(measure_latency(options, *kernel, Roots()))};

  Fd nameless;
  if (!path_) nameless = PROF_TRY(make_spool());
  options_.record.output = path_.value_or(fmt::format("/proc/self/fd/{}", nameless.get()));
  options_.record.command_line = invocation.argv;
  auto [timed, recorded] = PROF_TRY(record_calls(options, options_, *kernel, Roots()));
  if (path_) tell({fmt::format("wrote {}: {}", recorded.path, format_size(recorded.final.file_bytes))});
  Outcome outcome{std::move(timed)};
  if (!options_.slower_than_ns) return outcome;
  // The times are worth printing whatever became of the file.
  Result<SlowCalls> slow = read_slow_calls(recorded.path);
  if (slow) {
    if (slow->left_out_of_parts) tell(*slow->left_out_of_parts);
    outcome.slow = std::move(*slow);
  } else {
    tell({slow.error().message, slow.error().remedy});
    outcome.exit_status = std::max(outcome.exit_status, 1);
  }
  return outcome;
}

}  // namespace prof
