// prof report: where a recording's samples fell, and who called that code.
#include "views/report.h"

#include <algorithm>

#include "prof/command.h"
#include "prof/input_flags.h"
#include "prof/memory_report.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "prof/report_browser.h"
#include "prof/table_flags.h"
#include "prof/web_output.h"
#include "profile/hybrid_events.h"
#include "profile/thread_states.h"
#include "pt/recorded_packets.h"
#include "samples/tracepoint_counter.h"
#include "script/script.h"
#include "views/recording_info.h"
#include "views/share.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

bool lacks_cgroups(const Profile& profile) {
  return !profile.entries.empty() &&
         std::all_of(profile.entries.begin(), profile.entries.end(),
                     [&](const Profile::Entry& entry) { return cgroup_of(profile, entry).empty(); });
}

class ReportCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    input_.merges = true;
    input_.name_waits = true;
    declare_input_flags(line, input_);
    declare_wall_flags(line, input_.filter);
    line.flag("--wakers", "show under each wait who ended it, which for a lock is its holder",
              [this] { input_.wakers = WakerSide::Callers; });
    declare_table_flags(line);
    line.section("Output");
    line.flag("--tui", "open the browser (the default on a terminal)", interface_.tui);
    line.flag("--stdio", "print text (the default elsewhere)", interface_.stdio);
    line.flag("--json", "print every row as JSON", json_);
    web_.declare(line);
    line.flag("--mem,--mem-mode", "rank code and data by load latency, from IBS or PEBS samples", memory_.wanted);
    line.flag("--header", "start with how and where the recording was made, and a capture's memory figures", header_);
    line.flag("--header-only", "print that, and nothing else", header_only_);
    line.flag("--stats", "count the recording's records by type", stats_);
    line.flag("-D,--dump-raw-trace", "print every record, in hex and decoded, as script -D does", dump_);
    line.flag("-q,--quiet", "leave out the quality summary, headings and warnings", options_.quiet);
    declare_output_flags(line, output_);
    line.examples(R"(  prof report                            functions by their own time, with their callers
  prof report --children                 functions with all that they call
  prof report -s cgroup,comm -g none     a plain table, by cgroup and command
  prof report -c nginx --time 90%-100%   one command, in the last tenth of the recording
  prof report -i DIR --since '10m ago'   the last minutes in the folder of prof agent
  prof report --html out.html            a flame graph to open in a browser
  prof report --mem                      the slowest loads, from IBS or PEBS
  prof report --json -s dso              for scripts)");
  }

  Result<int> run(const Invocation& invocation) override {
    PROF_TRY(complete_paths(input_, invocation.operands));
    if (json_ && (header_ || header_only_)) return fail_usage("the header has no JSON form", "leave out --json");
    if (dump_ && (json_ || stats_)) return fail_usage("-D goes with neither --json nor --stats");
    if (memory_.wanted && (dump_ || stats_)) return fail_usage("--mem goes with neither -D nor --stats");
    if (input_.wakers != WakerSide::None && (dump_ || stats_ || memory_.wanted))
      return fail_usage("--wakers goes with none of -D, --stats and --mem");
    PROF_TRY(check_single_outputs());
    const bool other_output = json_ || header_ || header_only_ || stats_ || dump_ || memory_.wanted;
    browsing_ = PROF_TRY(wants_browser(interface_, other_output || web_.wanted(), options_, output_));
    // Only the recording can tell a tracepoint's field from a mistake.
    const Result<SortKeys> plain_keys = parse_sort_keys(sort_text_.value_or("overhead"));
    if (plain_keys || web_.wanted()) options_.grouping.keys = PROF_TRY(Result<SortKeys>(plain_keys));
    if (web_.wanted()) return web_.run(input_, options_, other_output);
    const Recording recording = PROF_TRY(open_input(input_));
    PROF_TRY(check_single_outputs());
    if (!plain_keys) PROF_TRY(choose_field_keys(recording));
    if (header_ || header_only_) sample_times_ = PROF_TRY(recording.sample_times());
    if (dump_ && !header_only_) return dump(recording);
    if (memory_.wanted && !header_only_) {
      return report_memory(recording, input_, options_, memory_, json_, output_,
                           [&](Sink& out) { write_header_if_asked(out, recording); });
    }
    return header_only_ || stats_ ? describe(recording) : report(recording);
  }

 private:
  Status check_single_outputs() const {
    if (header_ || header_only_) return require_one_recording(input_, "the header");
    if (!stats_ && !dump_ && !memory_.wanted) return {};
    return require_one_recording(input_, stats_ ? "--stats" : dump_ ? "-D" : "--mem");
  }

  void declare_table_flags(CommandLine& line) {
    line.section("Rows and call graphs");
    declare_row_flags(line, options_, &sort_text_);
    line.optional("-g,--call-graph", "HOW",
                  "fractal, graph, flat, folded or none; threshold; limit; callee or caller;\n"
                  "percent, period or count (default fractal,0.5,callee)",
                  true, [this](auto text) { return parse_call_graph(text.value_or(""), options_.call_graph); });
    line.flag("-G,--inverted", "the same as -g caller", [this] { options_.call_graph.toward = Toward::Callees; });
    line.option("--percent-limit", "PERCENT", "leave out rows and branches under this share",
                [this](std::string_view text) -> Status {
                  options_.call_graph.threshold_percent = options_.percent_limit = PROF_TRY(parse_percentage(text));
                  memory_.percent_limit = options_.percent_limit;
                  return {};
                });
    line.optional("--itrace", "WHAT",
                  "count an Intel PT trace's i[PERIOD] samples (g[N] frames), or its b branches,\n"
                  "c calls or r returns, instead of every instruction",
                  false, [this](auto text) -> Status {
                    input_.load.itrace.reset();
                    if (text) input_.load.itrace = PROF_TRY(parse_itrace(*text));
                    return {};
                  });
    line.option("-t,--field-separator", "TEXT", "separate fields with this instead of aligning them",
                store_parsed(options_.separator, parse_field_separator));
  }

  void write_header_if_asked(Sink& out, const Recording& recording) const {
    if (!header_ && !header_only_) return;
    write_header(out, recording.metadata(), recording.survey(), sample_times_);
    if (const auto episode = find_episode(recording)) write_episode_details(out, *episode);
  }

  Result<int> describe(const Recording& recording) const {
    std::optional<PacketCounts> packets;
    if (stats_ && has_intel_pt(recording)) {
      if (Result<PacketCounter> counter = PacketCounter::create()) {
        packets = PROF_TRY(count_recorded_packets(recording, std::move(*counter)));
      } else {
        tell({counter.error().message, counter.error().remedy});
      }
    }
    PROF_TRY(write_output(output_, [&](Sink& out) {
      write_header_if_asked(out, recording);
      if (stats_) (json_ ? write_json_stats : write_text_stats)(out, recording.metadata(), recording.survey(), packets);
    }));
    return finish_reading(recording.survey().damage);
  }

  Result<int> dump(const Recording& recording) {
    const Script script = PROF_TRY(Script::prepare(
        recording, {.load = PROF_TRY(resolve_load_options(recording, input_)), .filter = input_.filter, .dump = true}));
    Status reading;
    PROF_TRY(write_output(output_, [&](Sink& out) {
      write_header_if_asked(out, recording);
      u64 origin_ns = 0;
      reading = script.write(out, origin_ns);
    }));
    PROF_TRY(reading);
    return finish_reading(script.damage());
  }

  Status choose_field_keys(const Recording& recording) {
    auto tracepoints = records_wall_time(recording) ? std::vector<TracepointFields>() : tracepoints_of(recording);
    for (const std::string& path : input_.more_paths) {
      if (path == "-" || reads_folder(input_) || parse_sort_keys_with(*sort_text_, tracepoints)) continue;
      for (TracepointFields& other : tracepoints_of(PROF_TRY(open_recording(path)))) {
        if (std::ranges::count(tracepoints, other.event, &TracepointFields::event) == 0)
          tracepoints.push_back(std::move(other));
      }
    }
    options_.grouping.keys = PROF_TRY(parse_sort_keys_with(*sort_text_, tracepoints));
    return {};
  }

  // What is meant for scripts has the same columns whatever was recorded, and --children is about functions.
  bool defaults_to_trace(const Recording& recording) const {
    const bool for_scripts =
        json_ || !options_.separator.empty() || options_.call_graph.style == CallGraphOptions::Style::Folded;
    return !sort_text_ && !for_scripts && !options_.grouping.children && has_only_tracepoints(recording);
  }

  bool inlines_matter() const {
    const bool draws_stacks = !json_ && options_.call_graph.style != CallGraphOptions::Style::None;
    return draws_stacks || options_.grouping.children || needs_lines(options_.grouping.keys) ||
           !input_.filter.symbols.empty();
  }

  Result<int> report(const Recording& recording) {
    if (defaults_to_trace(recording))
      options_.grouping.keys = PROF_TRY(parse_sort_keys_with("trace", tracepoints_of(recording)));
    input_.load.trace_fields = needed_fields(options_.grouping.keys);
    input_.load.keep_cpu = has_sort_key(options_.grouping.keys, "cpu");
    input_.load.symbols.lines = needs_lines(options_.grouping.keys);
    input_.load.symbols.inlines &= browsing_ || inlines_matter();
    input_.keep_tasks =
        browsing_ || has_sort_key(options_.grouping.keys, "pid") || has_sort_key(options_.grouping.keys, "tid");
    input_.load.keep_addresses = browsing_ && reads_folder(input_);
    input_.filter.in_callers = options_.grouping.children;
    options_.grouping.filter = input_.filter;
    options_.grouping.all_rows = json_;
    options_.colour = wants_colour(output_);
    SelectedProfile selected = PROF_TRY(load_selection(recording, input_));
    const Profile& profile = selected.profile;
    if (has_sort_key(options_.grouping.keys, "cgroup") && lacks_cgroups(profile)) {
      selected.notices.push_back(
          {"the recording does not say which cgroups its samples are from", "record with --all-cgroups"});
    }
    if (has_sort_key(options_.grouping.keys, "state") && !has_wall_time(profile)) {
      selected.notices.push_back(
          {"the recording has no wall time, so every sample is 'running'", "record with --wall"});
    }
    if (has_sort_key(options_.grouping.keys, "lock") && !has_wall_time(profile))
      selected.notices.push_back({"the recording has no wall time, so it has no locks", "record with --wall"});
    if (input_.load.symbols.lines && reads_folder(input_) && !input_.load.symbols.symfs) {
      selected.notices.push_back(
          {"an agent stores no source lines for compiled code", "--symfs / looks them up in the binaries"});
    } else if (input_.load.symbols.lines && !profile.entries.empty() && profile.source_files.empty()) {
      selected.notices.push_back(
          {"no sampled binary has source lines", "compile with -g, or install its debug package"});
    }
    if (!json_ && is_split_by_core_type(profile)) {
      selected.notices.push_back({"each type of core has a table of its own", "--hybrid-merge shows them as one"});
    }
    if (browsing_) return browse_report(recording, input_, std::move(selected), options_);
    const Report report{profile,          selected.unfiltered, selected.quality,
                        selected.episode, selected.reclaim,    selected.coverage};
    PROF_TRY(write_output(output_, [&](Sink& out) {
      write_header_if_asked(out, recording);
      (json_ ? write_json_report : write_text_report)(out, report, options_);
    }));
    if (!options_.quiet) tell(selected.notices);
    return finish_reading(profile.damage);
  }

  ProfileInput input_;
  ReportOptions options_;
  std::optional<std::string> sort_text_;
  MemoryReportFlags memory_;
  WebOutput web_;
  OutputOptions output_;
  InterfaceFlags interface_;
  bool browsing_ = false;
  bool json_ = false;
  bool header_ = false;
  bool header_only_ = false;
  bool stats_ = false;
  bool dump_ = false;
  std::optional<TimeRange> sample_times_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace prof
