// prof export: a recording in a format that other tools open.
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "export/function_timeline.h"
#include "export/stack_exports.h"
#include "latency/call_profile.h"
#include "load/warnings.h"
#include "perfdata/plain_copy.h"
#include "prof/command.h"
#include "prof/input_flags.h"
#include "prof/interval_notices.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "prof/progress_line.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

struct ExportChoice {
  const ProfileInput& input;
  std::string_view event;
  bool full_names = false;
  bool by_period = false;
};

bool chooses_times(const ProfileInput& input) {
  return input.time.side || !input.time.slices.empty() || !input.time.ranges.empty() || input.by_clock();
}

// A format that is a view of the Profile.
struct StackFormat {
  Status (*write)(Sink& out, const StackExport& source);
  bool only_one_event = false;
  bool has_lines = false;
};

Result<int> export_stacks(const StackFormat& format, const Recording& recording, const ExportChoice& choice,
                          const std::string& output) {
  ProfileInput input = choice.input;
  input.load.symbols.lines = format.has_lines;
  SelectedProfile selected = PROF_TRY(load_selection(recording, input));
  const Profile& profile = selected.profile;
  ExportedEvents chosen = PROF_TRY(choose_exported_events(profile, choice.event, format.only_one_event));

  std::erase_if(selected.quality.shortfalls, [&](const Shortfall& shortfall) {
    return !shortfall.event.empty() && std::ranges::none_of(chosen.events, [&](const ExportedEvent& event) {
      return std::ranges::any_of(event.members,
                                 [&](u32 member) { return profile.events[member].name == shortfall.event; });
    });
  });
  const std::vector<Notice> warnings = warnings_of(selected.quality);
  StackExport source{profile, chosen.events, choice.full_names ? NameForm::Full : NameForm::Short};
  source.by_period = choice.by_period;
  source.notices = &chosen.notices;
  source.comments.push_back(summarize(selected.quality));
  if (!profile.damage.empty()) source.comments.emplace_back("the recording is incomplete");
  for (const Notice& warning : warnings) source.comments.push_back(warning.message);
  source.title = reads_folder(input) ? input.path : std::string(base_name(recording.path()));
  if (!input.more_paths.empty()) source.title += fmt::format(" and {} more", input.more_paths.size());
  if (const std::optional<Coverage>& coverage = selected.coverage) {
    std::ranges::move(describe_coverage(*coverage), std::back_inserter(source.comments));
    source.started_unix_s = coverage->range.since_ns / kNsPerSecond;
    source.duration_ns = coverage->covered_ns;
  } else if (input.more_paths.empty()) {
    const Metadata& metadata = recording.metadata();
    source.started_unix_s = metadata.started_unix_s;
    if (metadata.sample_times && !chooses_times(input))
      source.duration_ns = metadata.sample_times->last_ns - metadata.sample_times->first_ns;
  }

  PROF_TRY(write_to_path(output, [&](Sink& out) { return format.write(out, source); }));
  end_progress();
  tell_coverage(selected.coverage);
  tell(warnings);
  tell(selected.notices);
  tell(chosen.notices);
  return finish_reading(profile.damage);
}

Result<int> export_folded(const Recording& recording, const ExportChoice& choice, const std::string& output) {
  return export_stacks({.write = write_folded, .only_one_event = true}, recording, choice, output);
}

Result<int> export_pprof(const Recording& recording, const ExportChoice& choice, const std::string& output) {
  return export_stacks({.write = write_pprof, .has_lines = true}, recording, choice, output);
}

Result<int> export_speedscope(const Recording& recording, const ExportChoice& choice, const std::string& output) {
  return export_stacks({.write = write_speedscope}, recording, choice, output);
}

Result<int> export_timeline(const Recording& recording, const ExportChoice& choice, const std::string& output) {
  const ProfileInput& input = choice.input;
  if (!choice.event.empty() || input.merge_hybrid || choice.full_names)
    return fail_usage("a timeline takes no --event, --hybrid-merge or --full-names");
  if (!input.more_paths.empty()) PROF_TRY(require_one_recording(input, "the format trace"));
  if (records_timed_calls(recording)) {
    return fail(fmt::format("{} holds timed calls, and not what its threads did between them", recording.path()),
                "for a timeline, record with 'prof record --wall'");
  }
  if (input.max_stack) return fail_usage("a timeline has whole stacks, so it takes no --max-stack");
  const Filter& filter = input.filter;
  if (!filter.cgroups.empty())
    return fail_usage("a timeline has whole threads, so it takes no --cgroup", "choose with --comms, --pid or --tid");
  if (!records_wall_time(recording) &&
      (!filter.dsos.empty() || !filter.symbols.empty() || !filter.states.empty() || filter.hide_idle)) {
    return fail_usage(
        "a timeline without wall time has whole threads, so it takes no --dsos, --symbols, --state or --hide-idle",
        "choose with --comms, --pid, --tid, --cpu or --time, or record with --wall");
  }
  IntervalNotices notices;
  VisitedRecordings visited;
  PROF_TRY(write_to_path(output, [&](Sink& out) -> Status {
    std::optional<PerfettoWriter> writer;
    visited = PROF_TRY(for_each_recording(recording, input, [&](const Recording& each) -> Status {
      if (out.failed()) return {};
      const LoadOptions options = PROF_TRY(resolve_load_options(each, input));
      FunctionTimeline timeline = PROF_TRY(FunctionTimeline::prepare(each, options, input.filter));
      if (timeline.empty()) return {};
      if (!writer) writer.emplace(out);
      writer->start_recording(reads_folder(input) ? wall_clock_lead(each) : 0);
      PROF_TRY(timeline.write(*writer, out));
      notices.add(each, options, timeline.notices(), timeline.damage());
      return {};
    }));
    if (writer) return {};
    return fail((reads_folder(input) ? input.path : recording.path()) + " has nothing to put on a timeline",
                input.by_clock()                          ? "widen --since and --until, or --cpu"
                : chooses_times(input) || input.load.cpus ? "widen --time or --cpu"
                                                          : "");
  }));
  tell_coverage(visited.coverage);
  tell(notices.all());
  return finish_reading(notices.damage(visited.damage));
}

bool chooses_samples(const ExportChoice& choice) {
  const ProfileInput& input = choice.input;
  return input.filter != Filter() || input.max_stack || input.load.cpus || chooses_times(input) || input.merge_hybrid ||
         !choice.event.empty();
}

Result<int> export_plain(const Recording& recording, const ExportChoice& choice, const std::string& output) {
  if (reads_folder(choice.input)) {
    return fail_usage(
        fmt::format("the format perf copies one recording, and {} is a folder of them", choice.input.folders[0].path),
        "name one of its files with -i; or, for a range of time, use another format or 'prof script'");
  }
  PROF_TRY(require_one_recording(choice.input, "the format perf"));
  if (chooses_samples(choice))
    return fail_usage("the format perf is a copy of the whole recording, and takes no filters");
  OutputFile file = PROF_TRY(OutputFile::create(output));
  PROF_TRY(write_plain_copy(recording, file));
  PROF_TRY(file.publish());
  end_progress();
  tell(explain_losses(recording.survey().lost, recording.survey().samples));
  return finish_reading(recording.survey().damage);
}

struct ExportFormat {
  std::string_view name;
  std::string_view summary;
  bool binary;
  Result<int> (*run)(const Recording& recording, const ExportChoice& choice, const std::string& output);
};

constexpr ExportFormat kExportFormats[] = {
    {"folded", "a line for each stack, for flame graph tools", false, export_folded},
    {"pprof", "gzipped protobuf with names, lines and labels, for pprof", true, export_pprof},
    {"speedscope", "JSON for speedscope", false, export_speedscope},
    {"perf", "perf.data without compression, for readers that have no zstd", true, export_plain},
    {"trace", "a timeline of each thread's functions and waits, for the Perfetto UI", true, export_timeline},
};

std::string list_export_formats() {
  std::vector<std::string> names;
  for (const ExportFormat& format : kExportFormats) names.emplace_back(format.name);
  return "the formats are: " + join(names, ", ");
}

Result<const ExportFormat*> find_export_format(std::string_view name) {
  for (const ExportFormat& format : kExportFormats) {
    if (format.name == name) return &format;
  }
  return fail_usage(fmt::format("prof has no format '{}'", name), list_export_formats());
}

class ExportCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    input_.merges = true;
    declare_input_flags(line, input_);
    line.flag("--children", "let --dsos and --symbols match callers too", input_.filter.in_callers);
    line.option("-e,--event", "NAME", "only this event; NAME@CGROUP for one cgroup of a recording made with -G",
                [this](std::string_view text) -> Status {
                  if (text.empty() || !event_.empty()) return fail_usage("it takes one event");
                  event_ = text;
                  return {};
                });
    declare_wall_flags(line, input_.filter);
    line.flag("--wakers", "continue the stack of each wait with that of whoever ended it",
              [this] { input_.wakers = WakerSide::Callees; });
    line.section("Output");
    std::vector<std::string> formats;
    std::vector<std::string> names;
    for (const ExportFormat& format : kExportFormats) {
      formats.push_back(fmt::format("{}: {}", format.name, format.summary));
      names.emplace_back(format.name);
    }
    line.option("--format", "FORMAT", join(formats, "\n"), store_parsed(format_, find_export_format));
    line.suggest(std::move(names));
    line.option("-o,--output", "FILE", "where to write (default -, which is standard output)", path_);
    line.flag("--full-names", "keep C++ and Rust names whole, with parameters and template arguments", full_names_);
    line.flag("--period", "in folded stacks, count events, as report's shares do, instead of samples", by_period_);
    line.examples(R"(  prof export --format folded -c nginx                   the stacks of one command
  prof export --format pprof -o app.pb.gz                for go tool pprof
  prof export --format speedscope -o app.json            for speedscope.app
  prof export --format trace --tid 4242 -o one.pftrace   one thread, for ui.perfetto.dev)");
  }

  Result<int> run(const Invocation& invocation) override {
    PROF_TRY(complete_paths(input_, invocation.operands));
    if (format_ == nullptr) return fail_usage("export needs a --format", list_export_formats());
    if (by_period_ && format_->run != export_folded)
      return fail_usage("--period is for the format folded", "the others have the periods anyway");
    if (input_.wakers != WakerSide::None && (format_->run == export_plain || format_->run == export_timeline))
      return fail_usage("--wakers is for the formats folded, pprof and speedscope");
    if (path_ == "-" && format_->binary && ::isatty(STDOUT_FILENO) != 0) {
      return fail_usage(fmt::format("the format {} is not for a terminal", format_->name), "name a file with -o");
    }
    PROF_TRY(refuse_to_replace_input(input_, path_));
    const Recording recording = PROF_TRY(open_input(input_));
    return format_->run(recording, {input_, event_, full_names_, by_period_}, path_);
  }

 private:
  ProfileInput input_;
  std::string event_;
  bool full_names_ = false;
  bool by_period_ = false;
  const ExportFormat* format_ = nullptr;
  std::string path_ = "-";
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace prof
