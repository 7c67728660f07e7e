// prof top: where the time has gone in the last few seconds, in the browser or as one table after another.
#include <unistd.h>

#include <atomic>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "live/live_view.h"
#include "prof/command.h"
#include "prof/input_flags.h"
#include "prof/measurement_flags.h"
#include "prof/output.h"
#include "prof/report_browser.h"
#include "prof/sampling_flags.h"
#include "prof/table_flags.h"
#include "prof/top_source.h"
#include "views/share.h"

namespace prof {
namespace {

constexpr size_t kDefaultTopRows = 20;

Result<u64> parse_live_time(std::string_view text) {
  const u64 time_ns = PROF_TRY(parse_duration_ns(text));
  if (time_ns >= LiveOptions::kShortestIntervalNs && time_ns <= LiveOptions::kLongestWindowNs) return time_ns;
  return fail(fmt::format("'{}' is not between {} ms and {} minutes", text, LiveOptions::kShortestIntervalNs / kNsPerMs,
                          LiveOptions::kLongestWindowNs / kNsPerSecond / 60));
}

// While one exists, those of the standard streams that are a terminal lead to /dev/null, for a child to inherit.
class TerminalHidden {
 public:
  TerminalHidden() {
    const Result<Fd> nowhere = open_file("/dev/null", O_RDWR);
    for (int stream = 0; nowhere && stream < 3; ++stream) {
      if (::isatty(stream) != 0) saved_[stream] = Fd(::fcntl(stream, F_DUPFD_CLOEXEC, 3));
      if (saved_[stream]) ::dup2(nowhere->get(), stream);
    }
  }
  ~TerminalHidden() {
    for (int stream = 0; stream < 3; ++stream) {
      if (saved_[stream]) ::dup2(saved_[stream].get(), stream);
    }
  }

 private:
  std::array<Fd, 3> saved_;
};

class TopCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    live_.symbols.inlines = false;
    table_.most_rows = kDefaultTopRows;
    declare_events_and_target(line, live_.record.measurement);
    declare_top_sampling(line);

    line.section("Timing");
    line.option("-d,--delay", "TIME", "seconds between refreshes (default 2), or a time like 500ms",
                store_parsed(live_.interval_ns, parse_live_time));
    line.option("--window", "TIME", "show the samples of this much recent time (default 10 seconds)",
                store_parsed(live_.window_ns, parse_live_time));
    line.flag("-z,--zero", "show only the samples since the last refresh", [this] { live_.window_ns = 0; });
    declare_duration_flag(line, live_.record.measurement.run);

    line.section("Choosing samples");
    declare_name_filters(line, choice_.filter, {"--comms", "--dsos", "--symbols"});
    line.flag("-K,--hide_kernel_symbols", "leave out samples that fell in the kernel", choice_.hide_kernel);
    line.flag("-U,--hide_user_symbols", "leave out those that fell in user code", choice_.hide_user);
    declare_max_stack_flag(line, choice_.max_stack);

    declare_top_output(line);
    line.examples(R"(  prof top                                 the whole machine
  prof top -p 1234                         one process
  prof top -G web.service --children       one cgroup, with all that each function calls
  prof top -s cgroup,comm --window 1m      who has used the CPUs in the last minute
  prof top --stdio -z -d 5 -E 10 >top.log  ten rows for every five seconds)");
  }

  Result<int> run(const Invocation& invocation) override {
    const Status terminal = interface_ == Interface::Text ? Status() : check_browser_terminal();
    if (interface_ == Interface::Browser) PROF_TRY(Status(terminal));
    const bool browsing = interface_ != Interface::Text && terminal;
    complete_options(invocation, browsing);
    target_ = describe_target(live_.record.measurement);
    const std::unique_ptr<Kernel> kernel = make_running_kernel();
    return browsing ? browse_live(*kernel) : print_tables(*kernel);
  }

 private:
  enum class Interface { Either, Text, Browser };

  void declare_top_sampling(CommandLine& line) {
    SamplingOptions& sampling = live_.record.sampling;
    declare_rate_flags(line, sampling);
    line.flag("-g", "print call chains", sampling.call_graph_asked);
    line.option("--call-graph", "MODE[,HOW]",
                "the same, by auto, dwarf[,SIZE], fp[,DEPTH] or none; HOW is as for report -g",
                [this](std::string_view text) { return parse_mode_and_look(text); });
    line.option("-m,--mmap-pages", "PAGES", "each CPU's ring, in pages or as a size such as 4M",
                store_parsed(sampling.ring_pages, parse_ring_pages));
    line.flag("--all-cgroups", "note each sample's cgroup (the browser does, for the whole machine)",
              sampling.all_cgroups);
  }

  void declare_top_output(CommandLine& line) {
    line.section("Rows");
    declare_row_flags(line, table_);
    line.option("--percent-limit", "PERCENT", "leave out rows and branches under this share",
                [this](std::string_view text) -> Status {
                  table_.call_graph.threshold_percent = table_.percent_limit = PROF_TRY(parse_percentage(text));
                  return {};
                });
    line.option("-E,--entries", "N", "print this many rows of each table (default 20)",
                store_parsed(table_.most_rows, [](std::string_view text) { return parse_count(text, 1, ~u32{0}); }));
    line.flag("--hybrid-merge", "show a hybrid CPU's events for each type of core as one", choice_.merge_hybrid);
    line.flag("--inline", "show inlined functions, which takes reading debug data", live_.symbols.inlines);
    line.flag("--no-inline", "show only real functions (the default)", live_.symbols.inlines, false);
    declare_runtime_frames_flag(line, live_.own_frames);

    line.section("Output");
    line.flag("--tui", "open the browser (the default on a terminal)", [this] { interface_ = Interface::Browser; });
    line.flag("--stdio", "print a table at each refresh", [this] { interface_ = Interface::Text; });
  }

  // As in perf top: "dwarf,8192,graph,0.5,caller", of which either half may be left out.
  Status parse_mode_and_look(std::string_view text) {
    const std::vector<std::string_view> words = split(text, ',');
    SamplingOptions& sampling = live_.record.sampling;
    sampling.call_graph_asked = true;
    if (CallGraphOptions look; words[0] != "none" && !words[0].empty() && parse_call_graph(words[0], look))
      return parse_call_graph(text, table_.call_graph);
    const size_t mode_size = words[0].size() + (words.size() > 1 && parse_u64(words[1]) ? 1 + words[1].size() : 0);
    PROF_TRY(parse_stack_mode(text.substr(0, mode_size), sampling));
    return mode_size == text.size() ? Status() : parse_call_graph(text.substr(mode_size + 1), table_.call_graph);
  }

  void complete_options(const Invocation& invocation, bool browsing) {
    TargetRequest& target = live_.record.measurement.target;
    SamplingOptions& sampling = live_.record.sampling;
    live_.record.command_line = invocation.argv;
    target.command = invocation.operands;
    live_.quick_start = browsing;
    live_.symbols.lines = needs_lines(table_.grouping.keys);
    live_.keep_cpu = has_sort_key(table_.grouping.keys, "cpu");
    choice_.filter.in_callers = table_.grouping.children;
    table_.grouping.filter = choice_.filter;
    const bool of_tasks =
        !target.pids.empty() || !target.tids.empty() || (!target.command.empty() && !target.all_cpus && !target.cpus);
    sampling.all_cgroups |= (browsing && !of_tasks) || has_sort_key(table_.grouping.keys, "cgroup");
    if (sampling.call_graph_asked) return;
    table_.call_graph.style = CallGraphOptions::Style::None;
    // Only a sample's chain says which function an interpreter was running.
    live_.keep_callers = browsing || table_.grouping.children;
    sampling.callers_unseen = !live_.keep_callers;
    if (sampling.callers_unseen && live_.own_frames == RuntimesOwnFrames::Shown) sampling.call_graph = CallGraph::None;
  }

  Result<int> print_tables(Kernel& kernel) {
    table_.colour = wants_colour({});
    const std::unique_ptr<LiveProfiler> profiler = PROF_TRY(LiveProfiler::start(live_, kernel, Roots()));
    Sink out(STDOUT_FILENO);
    const Result<RunOutcome> outcome = profiler->run([&](LiveProfile live) -> Status {
      const LiveSnapshot shown = make_snapshot(std::move(live), choice_, target_);
      out.print("# prof top: {}\n", shown.status);
      for (const Notice& notice : shown.notices) write_warning(out, notice);
      write_text_report(out, {*shown.profile, shown.unfiltered, shown.quality}, table_);
      out.write("\n");
      if (const Status written = out.flush(); !written)
        return fail_errno(written.error().errno_value, "cannot write the output");
      return {};
    });
    if (outcome) return outcome->exit_status;
    const bool reader_is_done = outcome.error().errno_value == EPIPE && live_.record.measurement.target.command.empty();
    return reader_is_done ? Result<int>(0) : fail(outcome.error());
  }

  Result<int> browse_live(Kernel& kernel) {
    live_.record.measurement.run.tell = [this](const Notice& notice) {
      if (browser_closed_) tell(notice);
    };
    const std::unique_ptr<LiveProfiler> profiler = PROF_TRY([&] {
      const TerminalHidden hidden;
      return LiveProfiler::start(live_, kernel, Roots());
    }());
    const auto present = [this](LiveProfile live) {
      LiveSnapshot shown = make_snapshot(std::move(live), choice_, target_);
      return BrowserSnapshot{.profile = std::move(shown.profile),
                             .unfiltered = table_.relative ? std::vector<Weight>() : std::move(shown.unfiltered),
                             .quality = std::move(shown.quality),
                             .notices = std::move(shown.notices),
                             .status = std::move(shown.status)};
    };
    BrowserSnapshot first = present(profiler->empty_profile());
    BrowserOptions options = browser_options_for(table_);
    options.title = "prof top";
    options.symbols = profiler->symbol_options();
    options.machine = profiler->machine();
    const std::unique_ptr<TopSource> source = PROF_TRY(TopSource::start(*profiler, present));
    const auto closed = browse(std::move(first), options, source.get());
    browser_closed_ = true;
    if (!closed) profiler->stop(fail(closed.error()));
    const RunOutcome outcome = PROF_TRY(source->finish());
    return closed ? Result<int>(outcome.exit_status) : fail(closed.error());
  }

  LiveOptions live_;
  LiveChoice choice_;
  ReportOptions table_;
  Interface interface_ = Interface::Either;
  std::string target_;
  std::atomic<bool> browser_closed_ = false;
};

}  // namespace

std::unique_ptr<Command> make_top_command() { return std::make_unique<TopCommand>(); }

}  // namespace prof
