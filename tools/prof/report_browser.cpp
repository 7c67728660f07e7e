#include "prof/report_browser.h"

#include "prof/command.h"
#include "prof/progress_line.h"
#include "symbols/debuginfod.h"
#include "views/recording_info.h"

namespace prof {

Result<bool> wants_browser(InterfaceFlags flags, bool other_output, const ReportOptions& options,
                           const OutputOptions& output) {
  using Style = CallGraphOptions::Style;
  const Style style = options.call_graph.style.value_or(Style::Graph);
  if (flags.stdio || other_output || !options.separator.empty() || style == Style::Flat || style == Style::Folded) {
    if (flags.tui) return fail_usage("--tui goes with no flag that asks for text or a file", "leave out one of them");
    return false;
  }
  const bool shapes_text = options.quiet || !output.page || output.colour || style == Style::None ||
                           options.call_graph.value != CallGraphOptions::Value::Percent;
  if (shapes_text && !flags.tui) return false;
  const Status usable = check_browser_terminal();
  if (!usable && flags.tui) tell({usable.error().message + ", so the report is text"});
  return usable.has_value();
}

BrowserOptions browser_options_for(const ReportOptions& options) {
  return {.grouping = options.grouping,
          .toward = options.call_graph.toward.value_or(options.grouping.children ? Toward::Callees : Toward::Callers),
          .percent_limit = options.percent_limit,
          .full_names = options.full_names,
          .show_samples = options.show_samples,
          .show_period = options.show_period};
}

Result<int> browse_report(const Recording& recording, const ProfileInput& input, SelectedProfile selected,
                          const ReportOptions& options) {
  Sink header;
  Sink episode;
  if (selected.coverage) {
    for (const std::string& line : describe_coverage(*selected.coverage)) episode.print("# {}\n", line);
  }
  if (input.more_paths.empty() && !reads_folder(input))
    write_header(header, recording.metadata(), recording.survey(), std::nullopt);
  if (selected.episode) write_episode_summary(episode, *selected.episode, selected.reclaim);
  const auto profile = std::make_shared<const Profile>(std::move(selected.profile));
  BrowserSnapshot snapshot{.profile = profile,
                           .unfiltered = options.relative ? std::vector<Weight>() : selected.unfiltered,
                           .quality = selected.quality,
                           .notices = selected.notices,
                           .status = input.more_paths.empty()
                                         ? input.path
                                         : fmt::format("{} and {} more", input.path, input.more_paths.size()),
                           .episode = episode.text(),
                           .header = header.text()};
  BrowserOptions look = browser_options_for(options);
  look.recording = &recording;
  look.symbols = input.load.symbols;
  look.symbols.debuginfod = Debuginfod::from_environment();
  end_progress();
  const std::optional<int> signal = PROF_TRY(browse(std::move(snapshot), look));
  const int status = finish_reading(profile->damage);
  return signal ? 128 + *signal : status;
}

}  // namespace prof
