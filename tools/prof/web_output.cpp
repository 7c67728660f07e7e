#include "prof/web_output.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/file.h"
#include "base/text.h"
#include "perfdata/layout.h"
#include "prof/command.h"
#include "prof/output.h"
#include "web/web_report.h"

namespace prof {
namespace {

bool holds_recording(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Result<Fd> file = open_file(path);
  std::array<u8, 8> magic{};
  return file && read_at(file->get(), 0, magic) && (as_text(magic) == kFileMagic || as_text(magic) == kLegacyMagic);
}

std::string title_of(const ProfileInput& input, const Profile& profile) {
  std::string title(input.path == "-"     ? "standard input"
                    : reads_folder(input) ? std::string_view(input.path)
                                          : base_name(input.path));
  if (!input.more_paths.empty()) title += fmt::format(" and {} more", input.more_paths.size());
  if (profile.hosts.size() == 1 && !profile.hosts[0].empty()) title += " on " + profile.hosts[0];
  return title;
}

// A flame graph has every stack by function, so these would otherwise seem to have been obeyed.
void tell_unused_flags(const ReportOptions& options) {
  const CallGraphOptions& graph = options.call_graph;
  std::vector<std::string> flags;
  if (options.grouping.keys != default_sort_keys()) flags.emplace_back("--sort");
  if (graph.style || graph.toward || graph.value != CallGraphOptions::Value::Percent)
    flags.emplace_back("--call-graph");
  if (graph.threshold_percent != CallGraphOptions().threshold_percent || options.percent_limit != 0)
    flags.emplace_back("a percent limit");
  if (!options.separator.empty()) flags.emplace_back("--field-separator");
  if (flags.empty()) return;
  tell({"--html and --svg ignore " + join(flags, " and "),
        "the page has an inverse graph, and pickers for hosts, commands, threads and cgroups"});
}

}  // namespace

Status check_web_path(std::string_view flag, const std::string& path) {
  const std::string remedy = fmt::format("name the file to write, as in --{0} out.{0}", flag);
  if (path == "-" && ::isatty(STDOUT_FILENO) != 0)
    return fail_usage(fmt::format("--{} is not for a terminal", flag), remedy);
  if (path != "-" && holds_recording(path))
    return fail_usage(fmt::format("{} is a recording, which --{} would overwrite", path, flag), remedy);
  return {};
}

void WebOutput::declare(CommandLine& line) {
  const auto store = [](std::optional<std::string>& path) {
    return [&path](std::optional<std::string_view> given) -> Status {
      path = std::string(given.value_or("-"));
      return {};
    };
  };
  line.optional("--html", "FILE", "write an interactive flame graph and table, as one offline page", true,
                store(html_));
  line.optional("--svg", "FILE", "write a static flame graph", true, store(svg_));
}

Result<int> WebOutput::run(ProfileInput input, const ReportOptions& report_options, bool other_output) const {
  if (other_output) return fail_usage("--html and --svg go with no other kind of output");
  if (html_ == svg_) return fail_usage("--html and --svg need a file each");
  if (svg_) PROF_TRY(check_web_path("svg", *svg_));
  if (html_) PROF_TRY(check_web_path("html", *html_));
  if (!report_options.quiet) tell_unused_flags(report_options);
  if (input.wakers != WakerSide::None) input.wakers = WakerSide::Callees;
  if (html_) input.load.slices = kPageSlices;
  input.filter.in_callers = report_options.grouping.children;
  const Recording recording = PROF_TRY(open_input(input));
  const SelectedProfile selected = PROF_TRY(load_selection(recording, input));
  const Profile& profile = selected.profile;
  WebOptions options{title_of(input, profile), report_options.full_names ? NameForm::Full : NameForm::Short};
  if (!reads_folder(input) && input.more_paths.empty()) options.clock = recording.metadata().clock_reference;
  const Report report{profile,          selected.unfiltered, selected.quality,
                      selected.episode, selected.reclaim,    selected.coverage};
  if (html_) PROF_TRY(write_to_path(*html_, [&](Sink& out) { return write_html_report(out, report, options); }));
  if (svg_) {
    PROF_TRY(write_to_path(*svg_, [&](Sink& out) {
      write_svg_report(out, report, options);
      return Status();
    }));
  }
  if (!report_options.quiet) tell_coverage(selected.coverage);
  if (!report_options.quiet) tell(selected.notices);
  return finish_reading(profile.damage);
}

}  // namespace prof
