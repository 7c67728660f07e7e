// prof diff: what got slower or faster between old recordings and new ones.
#include <algorithm>

#include "base/notice.h"
#include "base/text.h"
#include "diff/diff_views.h"
#include "diff/range_parts.h"
#include "diff/wording.h"
#include "diff/work.h"
#include "prof/command.h"
#include "prof/diff_ranges.h"
#include "prof/input_flags.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "prof/web_output.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

constexpr int kExitRegression = 4;
constexpr int kExitNoVerdict = 1;

Result<double> parse_rise_limit(std::string_view text) {
  const auto value = parse_double(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
  if (!value || *value < 0) return fail_usage(fmt::format("'{}' is not a percentage of 0 or more", text));
  return *value;
}

// Only a range that lacks samples is read again.
Result<MissedSamples> find_missed_in(const Recording& recording, const ProfileInput& input, const Losses& lost) {
  if (!reads_folder(input)) return find_missed_samples(recording);
  MissedSamples sum;
  if (lost.samples == 0 && lost.throttles == 0) return sum;
  PROF_TRY(for_each_recording(recording, input, [&](const Recording& each) -> Status {
    const MissedSamples missed = PROF_TRY(find_missed_samples(each));
    sum = {sum.kept + missed.kept, sum.lost + missed.lost, sum.paused + missed.paused,
           sum.unmeasured || missed.unmeasured};
    return {};
  }));
  return sum;
}

class DiffCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.operands_among_flags("[OLD NEW | DIR]");
    line.section("Input");
    line.list("-i,--input", "FILE", "a folder of prof agent, or a recording, of which two ranges are compared", both_);
    line.list("--old", "FILE", "several recordings from before the change", paths_[0]);
    line.list("--new", "FILE", "and from after it", paths_[1]);
    line.option("-e,--event", "NAME", "the event to compare (default: the first that all have)", options_.event);
    line.option("--work", "OLD,NEW", "compare cost per request: how many each side's recordings cover",
                [this](std::string_view text) -> Status {
                  work_ = text;
                  return {};
                });
    line.flag("--per-second", "compare cost per second, for a service under a steady load", options_.per_second);
    declare_naming_flags(line, input_);
    line.flag("--no-inline", "compare only real functions", input_.load.symbols.inlines, false);
    ranges_.declare(line);
    declare_choice_flags(line, input_, "-d,--dsos");
    declare_cgroup_filter(line, input_.filter);
    line.flag("--children", "let -d and -S choose what those call too", input_.filter.in_callers);
    declare_wall_flags(line, input_.filter);
    line.section("Output");
    line.option("--fail-above", "PERCENT", "exit 4 if the whole cost rose by more than this, beyond noise",
                store_parsed(options_.fail_above_percent, parse_rise_limit));
    line.flag("--all", "list every function, however little it changed", text_.all_rows);
    line.flag("--full-names", "show C++ and Rust names whole", [this] { options_.names = NameForm::Full; });
    line.flag("--json", "print every function as JSON", json_);
    line.option("--html", "FILE", "also write a differential flame graph, as one offline page",
                [this](std::string_view path) -> Status {
                  html_ = path;
                  return {};
                });
    declare_output_flags(line, output_);
    line.examples(R"(  prof diff                                   perf.data.old against perf.data
  prof diff before.data after.data            one recording a side
  prof diff --old a*.data --new b*.data       several: the spread between runs counts as noise
  prof diff -i DIR --since '10m ago'          against the ten minutes before those
  prof diff -i DIR --since 3am --earlier 1d   against the same time a day earlier
  prof diff a.data b.data --work 50k,48k      a server: the cost of each request
  prof diff a.data b.data --html diff.html    with a flame graph
  prof diff --old a* --new b* --fail-above 5  for CI)");
  }

  Result<int> run(const Invocation& invocation) override {
    PROF_TRY(settle_paths(invocation.operands));
    if (work_) options_.work = PROF_TRY(parse_work(*work_, paths_[0].size(), paths_[1].size()));
    if (html_ == "-" && json_) return fail_usage("--json and --html cannot both have standard output");
    if (html_) PROF_TRY(check_web_path("html", *html_));
    options_.code = {.dsos = std::exchange(input_.filter.dsos, {}),
                     .symbols = std::exchange(input_.filter.symbols, {}),
                     .in_callers = input_.filter.in_callers};
    options_.by_state = !input_.filter.states.empty();
    std::vector<DiffRun> runs = PROF_TRY(load_runs());
    const auto is_range = [](const DiffRun& run) { return run.coverage.has_value(); };
    options_.per_second |= !work_ && std::ranges::any_of(runs, is_range);
    Result<Comparison> comparison = compare_runs(runs, options_);
    if (!comparison) {
      finish_reading(damage_);
      if (unmatched_) tell(*unmatched_);
      return fail(comparison.error());
    }
    for (const Notice& notice : unmatched_.value_or(std::vector<Notice>()))
      comparison->warnings.push_back({"filter", notice});
    PROF_TRY(write(*comparison));
    const int status = finish_reading(damage_);
    const std::optional<RegressionGate>& gate = comparison->gate;
    if (!gate) return status;
    tell({describe_gate(*comparison, *gate), gate->reason.remedy});
    if (status != 0) return status;
    if (gate->outcome == RegressionGate::Outcome::Undecided) return kExitNoVerdict;
    return gate->outcome == RegressionGate::Outcome::Failed ? kExitRegression : 0;
  }

 private:
  Status settle_paths(std::span<const std::string> operands) {
    const std::string usage = "give OLD NEW, --old FILE... --new FILE..., or -i DIR --since TIME";
    const bool has_sides = !paths_[0].empty() || !paths_[1].empty();
    if (!both_.empty()) {
      if (has_sides || !operands.empty()) return fail_usage("-i names the input of both sides", usage);
      if (!ranges_.given()) return fail_usage("-i needs two ranges of time to compare", usage);
      paths_ = {both_, both_};
    } else if (!has_sides) {
      if (operands.size() > 2 || (operands.size() == 1 && !ranges_.given()))
        return fail_usage(fmt::format("diff takes two recordings, but got {}", operands.size()), usage);
      paths_[0] = {operands.empty() ? "perf.data.old" : operands.front()};
      paths_[1] = {operands.empty() ? "perf.data" : operands.back()};
    } else if (!operands.empty()) {
      return fail_usage(fmt::format("'{}' follows neither --old nor --new", operands[0]), usage);
    } else if (paths_[0].empty() || paths_[1].empty()) {
      return fail_usage(fmt::format("there is no {} recording", paths_[0].empty() ? "old" : "new"), usage);
    }
    const auto is_also_new = [&](const std::string& path) { return is_one_of_files(path, paths_[1]); };
    one_input_ = ranges_.given() && std::ranges::any_of(paths_[0], is_also_new);
    if (ranges_.given() && chooses_sample_times())
      return fail_usage("--time does not go with ranges of clock time", "choose with --since and --until alone");
    if (one_input_ && std::ranges::count(paths_[0], "-") != 0)
      return fail_usage("standard input cannot be read for two ranges", "save the recording to a file first");
    // A file that is given twice would pass for two runs that agree.
    std::vector<std::string> all = paths_[0];
    if (one_input_) PROF_TRY(check_distinct_files(std::exchange(all, {})));
    all.insert(all.end(), paths_[1].begin(), paths_[1].end());
    PROF_TRY(check_distinct_files(all));
    return ranges_.settle(one_input_);
  }

  bool chooses_sample_times() const {
    return input_.time.side || !input_.time.ranges.empty() || !input_.time.slices.empty();
  }

  // The old ones come first, but the old range may follow from the new one.
  Result<std::vector<DiffRun>> load_runs() {
    std::vector<DiffRun> runs(paths_[0].size() + paths_[1].size());
    std::optional<ClockRange> new_range;
    for (const bool is_new : {true, false}) {
      size_t index = is_new ? paths_[0].size() : 0;
      for (const std::string& path : paths_[is_new ? 1 : 0]) {
        Result<DiffRun> run = load_run(path, is_new, new_range.value_or(ClockRange()));
        if (!run)
          return ranges_.given() ? fail_in(is_new ? "the new side" : "the old side", run.error()) : fail(run.error());
        if (is_new && run->coverage) widen(new_range, run->coverage->range);
        runs[index++] = std::move(*run);
      }
    }
    return runs;
  }

  Result<DiffRun> load_run(const std::string& path, bool is_new, ClockRange new_range) {
    ProfileInput input = input_;
    input.path = path;
    const Recording recording = PROF_TRY(is_new ? ranges_.open_new(input) : ranges_.open_old(input, new_range));
    const bool is_range = reads_folder(input) || input.by_clock();
    // Slices would split each wait into several, which would pass for more evidence.
    const bool sliced = paths_[0].size() + paths_[1].size() == 2 && !records_wall_time(recording);
    input.load.slices = !sliced ? 1 : is_range ? kRangeSlices : kDiffSlices;
    SelectedProfile selected = PROF_TRY(load_selection(recording, input));
    for (const Notice& notice : selected.profile.damage) {
      if (std::ranges::count(damage_, notice) == 0) damage_.push_back(notice);
    }
    // Hybrid events are merged unasked, so it is no news that there are none.
    std::erase_if(selected.notices, [](const Notice& one) { return one.kind == NoticeKind::NoHybridEvents; });
    keep_common_notices(unmatched_, selected.notices);
    const MissedSamples missed = PROF_TRY(find_missed_in(recording, input, selected.profile.lost));
    const bool by_time = !input.time.ranges.empty() || input.time.side;
    return DiffRun{.file = one_input_ ? fmt::format("the {} range of {}", is_new ? "new" : "old", path) : path,
                   .is_new = is_new,
                   .profile = std::move(selected.profile),
                   .quality = std::move(selected.quality),
                   .unfiltered = std::move(selected.unfiltered),
                   .processor = recording.metadata().cpu_description,
                   .cpus = recording.metadata().cpus_online,
                   .seconds = reads_folder(input) ? static_cast<double>(selected.coverage->covered_ns) / kNsPerSecond
                                                  : PROF_TRY(chosen_seconds(recording, input)),
                   .open_end = is_range  ? "is a stretch of clock time"
                               : by_time ? "is cut to a stretch of time by --time"
                                         : why_open_ended(recording.metadata()),
                   .missed = missed,
                   .idle_threads = selected.idle_threads,
                   .path = path,
                   .coverage = std::move(selected.coverage)};
  }

  Status write(const Comparison& comparison) {
    if (html_)
      PROF_TRY(write_to_path(*html_, [&](Sink& out) { return write_html_diff(out, comparison, options_.names); }));
    if (html_ == "-") return {};
    text_.colour = wants_colour(output_);
    return write_output(output_, [&](Sink& out) {
      json_ ? write_json_diff(out, comparison) : write_text_diff(out, comparison, text_);
    });
  }

  std::array<std::vector<std::string>, 2> paths_;  // old, new
  std::vector<std::string> both_;
  DiffRanges ranges_;
  bool one_input_ = false;
  ProfileInput input_{{.merge_hybrid = true}};
  DiffOptions options_;
  DiffTextOptions text_;
  OutputOptions output_;
  bool json_ = false;
  std::optional<std::string> html_;
  std::optional<std::string> work_;
  std::vector<Notice> damage_;
  std::optional<std::vector<Notice>> unmatched_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace prof
