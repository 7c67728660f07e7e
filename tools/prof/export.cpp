// prof export: a recording in a format that other tools open.
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "perfdata/plain_copy.h"
#include "prof/command.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "prof/progress_line.h"
#include "symbols/debuginfod.h"
#include "views/function_timeline.h"

namespace prof {
namespace {

struct ExportOutput {
  const std::string& path;
  // Opens it and has it written. A format calls this once it has read the recording, so that a failure to read leaves
  // an earlier output as it was.
  std::function<Status(const std::function<Status(Sink& out)>& write)> fill;
};

Result<int> export_timeline(const Recording& recording, const ProfileInput& input, const ExportOutput& output) {
  PROF_TRY(require_one_recording(input, "the format trace"));
  if (!input.filter.dsos.empty() || !input.filter.symbols.empty() || input.max_stack) {
    return fail_usage("a timeline has whole threads, so it takes no --dsos, --symbols or --max-stack",
                      "choose with --comms, --pid, --tid, --cpu or --time");
  }
  const LoadOptions options = PROF_TRY(resolve_load_options(recording, input));
  FunctionTimeline timeline = PROF_TRY(FunctionTimeline::prepare(recording, options, input.filter));
  PROF_TRY(output.fill([&](Sink& out) { return timeline.write(out); }));
  if (options.symbols.debuginfod) tell(options.symbols.debuginfod->notices());
  tell(timeline.notices());
  return finish_reading(timeline.damage());
}

bool chooses_samples(const ProfileInput& input) {
  return input.filter != Filter() || input.max_stack || input.load.cpus || input.time.side ||
         !input.time.slices.empty() || !input.time.ranges.empty();
}

Result<int> export_plain(const Recording& recording, const ProfileInput& input, const ExportOutput& output) {
  PROF_TRY(require_one_recording(input, "the format perf"));
  if (chooses_samples(input))
    return fail_usage("the format perf is a copy of the whole recording, and takes no filters");
  OutputFile file = PROF_TRY(OutputFile::create(output.path));
  PROF_TRY(write_plain_copy(recording, file));
  PROF_TRY(file.publish());
  return finish_reading(recording.survey().damage);
}

struct ExportFormat {
  std::string_view name;
  std::string_view summary;
  bool binary;
  Result<int> (*run)(const Recording& recording, const ProfileInput& input, const ExportOutput& output);
};

constexpr ExportFormat kExportFormats[] = {
    {"perf", "perf.data without compression, for readers that have no zstd", true, export_plain},
    {"trace", "a timeline of each thread's functions, for the Perfetto UI", true, export_timeline},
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
    declare_recording_flags(line, input_);
    declare_choice_flags(line, input_, "-d,--dsos");
    line.section("Output");
    std::vector<std::string> formats;
    for (const ExportFormat& format : kExportFormats)
      formats.push_back(fmt::format("{}: {}", format.name, format.summary));
    line.option("--format", "FORMAT", join(formats, "\n"), store_parsed(format_, find_export_format));
    line.option("-o,--output", "FILE", "where to write (default -, which is standard output)", path_);
    line.examples(R"(  prof export --format trace -o app.pftrace              for ui.perfetto.dev
  prof export --format trace --tid 4242 -o one.pftrace   only one thread)");
  }

  Result<int> run(const Invocation& invocation) override {
    PROF_TRY(complete_paths(input_, invocation.operands));
    if (format_ == nullptr) return fail_usage("export needs a --format", list_export_formats());
    if (path_ == "-" && format_->binary && ::isatty(STDOUT_FILENO) != 0) {
      return fail_usage(fmt::format("the format {} is not for a terminal", format_->name), "name a file with -o");
    }
    PROF_TRY(refuse_to_replace_input(input_, path_));
    const Recording recording = PROF_TRY(open_recording(input_.path));
    return format_->run(recording, input_, {path_, [this](const auto& write) { return write_to_path(path_, write); }});
  }

 private:
  ProfileInput input_;
  const ExportFormat* format_ = nullptr;
  std::string path_ = "-";
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace prof
