#include "diff/biases.h"

#include <algorithm>
#include <cmath>

#include "base/notice.h"
#include "base/units.h"
#include "profile/stack_roots.h"
#include "quality/remedies.h"

namespace prof {
namespace {

// The manual lists these figures.
constexpr double kTolerableGapPoints = 3;
constexpr u64 kLeastTellingSamples = 5;
constexpr double kTolerableDurationRatio = 1.05;

double percent_or_zero(u64 part, u64 whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

class BiasFinder {
 public:
  explicit BiasFinder(std::span<const DiffRun> runs) : runs_(runs) {}

  void check_losses() {
    for (const DiffRun& run : runs_) {
      if (!run.profile.damage.empty() && run.coverage) {
        warn("damage", fmt::format("a file of {} is incomplete, so its costs may be too low", run.file), "");
      } else if (!run.profile.damage.empty()) {
        warn("damage", fmt::format("{} is incomplete, so its costs are too low", run.file), "record it again");
      }
      const std::string remedy =
          run.profile.lost.throttles != 0 ? "record at a lower rate (-F)" : remedy_for_lost_samples(run.profile.lost);
      if (const double percent = 100 * (1 - run.missed.kept_share()); percent >= kTolerableLossPercent) {
        warn(
            "loss",
            fmt::format("{} lost {:.1f}% of its samples{}; its costs are scaled up, and any function may have had them",
                        run.file, percent, run.missed.paused > 0 ? ", counting those that were throttled" : ""),
            remedy);
      }
      if (!run.missed.unmeasured) continue;
      if (run.compared().traced) {
        warn("loss", fmt::format("the trace in {} has gaps, so its costs are too low", run.file), "");
      } else {
        warn("loss",
             fmt::format("{} lacks samples that cannot be made up for, so its functions' costs are too low", run.file),
             remedy);
      }
    }
  }

  void check_spaces() {
    if (const auto pair = differing([](const DiffRun& run) { return run.compared().attr.exclude_kernel != 0; })) {
      const auto& [with, without] = *pair;
      warn("kernel", fmt::format("{} has no kernel samples, so those of {} are left out", without->file, with->file),
           "record both sides as the same user, with the same modifiers");
    }
    const auto pair = differing([](const DiffRun& run) { return run.compared().attr.exclude_user != 0; });
    if (!pair) return;
    warn("kernel",
         fmt::format("{} has only kernel samples, so the others of {} are left out", pair->second->file,
                     pair->first->file),
         "record both sides with the same modifiers");
  }

  void check_waits() {
    const auto lacks_wake_ups = [](const DiffRun& run) {
      return std::ranges::count(run.profile.notices, NoticeKind::NoWakeUps, &Notice::kind) != 0;
    };
    if (const auto pair = differing(lacks_wake_ups)) {
      warn("waits",
           fmt::format("{} has wake-ups and {} does not, so time seems to move between runnable and the other waits",
                       pair->first->file, pair->second->file),
           "record both sides as the same user, with the same flags");
    }
    const auto is_wait = [](const Profile::Entry& entry) { return entry.state != ThreadState::Running; };
    const auto has_waits = [&](const DiffRun& run) { return std::ranges::any_of(run.profile.entries, is_wait); };
    if (runs_.size() == 2 && std::ranges::any_of(runs_, has_waits)) {
      warn("waits", "one recording a side cannot tell how waits vary, so few of them can be marked",
           "record each side two or three times, and give --old and --new");
    }
    if (const auto pair = differing([&](const DiffRun& run) { return run.idle_threads != runs_[0].idle_threads; })) {
      warn("filter",
           fmt::format("--hide-idle leaves out {} of {} and {} of {}, and a thread that stays brings all its waits",
                       count_of(pair->first->idle_threads, "thread"), pair->first->file, pair->second->idle_threads,
                       pair->second->file),
           "choose with --state or --comms, which treat every run alike");
    }
  }

  void check_stacks(CommonGround common) {
    if (const auto pair = differing([](const DiffRun& run) { return !has_call_chains(run.compared().attr); })) {
      warn("call_chains", fmt::format("{} has no call chains, so totals are not compared", pair->second->file),
           "record both sides with the same --call-graph");
    }
    if (!common.callers) return;
    if (const auto pair = differing([](const DiffRun& run) { return run.quality.plain_walk; })) {
      warn("call_chains",
           fmt::format("{} has stacks by frame pointer and {} does not, so totals may differ where callers are missing",
                       pair->second->file, pair->first->file),
           "record both sides with the same --call-graph");
    }
    if (const auto gap = gap_in(&Quality::cut, &Quality::with_stacks, false)) {
      warn("cut_stacks", fmt::format("stacks are cut in {}, so callers' totals differ", *gap),
           "trust the self costs; 'prof report' says why stacks are cut");
    } else {
      repeat_shortfall("cut_stacks", "cut_stacks");
    }
  }

  void check_names(const MatchedProfile& matched) {
    const std::string remedy = "'prof report' says why names are missing";
    for (const std::string& binary : matched.pooled_binaries)
      warn("names", fmt::format("only one side has names for {}, so it is compared as a whole", binary), remedy);
    if (!matched.pooled_binaries.empty()) return;
    if (const auto gap = gap_in(&Quality::named, &Quality::chosen, true)) {
      warn("names", fmt::format("names are missing in {}, so cost may seem to move to or from [unnamed]", *gap),
           remedy);
    } else {
      repeat_shortfall("unnamed_samples", "names");
    }
  }

  // Even a gap that both sides have leaves the language's functions with less than their cost.
  void check_language_frames() { repeat_shortfall("missing_frames", "missing_frames"); }

  void check_debug_data() {
    for (const DiffRun& run : runs_) {
      for (const Notice& notice : run.quality.warnings) {
        if (notice.message.starts_with(kInlinesMissing))
          return warn("names", fmt::format("{}: {}", run.file, notice.message), notice.remedy);
      }
    }
  }

  void check_durations() {
    if (std::ranges::all_of(runs_, &std::string::empty, &DiffRun::open_end)) return;
    const auto [shortest, longest] = std::ranges::minmax_element(runs_, {}, &DiffRun::seconds);
    if (shortest->seconds == 0 || longest->seconds <= shortest->seconds * kTolerableDurationRatio) return;
    warn("duration",
         fmt::format("the samples of {} span {:.2f} s and those of {} {:.2f} s, and a longer recording has more cost",
                     shortest->file, shortest->seconds, longest->file, longest->seconds),
         "give --work, or --per-second if the load was steady");
  }

  void check_machines() {
    const auto known = std::ranges::find_if(runs_, [](const DiffRun& run) { return !run.processor.empty(); });
    for (const DiffRun& run : runs_) {
      if (run.processor.empty() || run.processor == known->processor) continue;
      warn("machine",
           fmt::format("the CPUs differ: {} in {}, and {} in {}", known->processor, known->file, run.processor,
                       run.file),
           "");
      return;
    }
  }

  std::vector<DiffWarning> warnings;

 private:
  void warn(std::string_view kind, std::string message, std::string remedy) {
    warnings.push_back({kind, {std::move(message), std::move(remedy)}});
  }

  // A fault that both sides share makes no difference appear, but it can hide one.
  void repeat_shortfall(std::string_view found_as, std::string_view kind) {
    for (const DiffRun& run : runs_) {
      const auto found = std::ranges::find(run.quality.shortfalls, found_as, &Shortfall::kind);
      if (found == run.quality.shortfalls.end() || found->samples < kLeastTellingSamples) continue;
      return warn(kind, fmt::format("{}: {}", run.file, found->notice.message), found->notice.remedy);
    }
  }

  // A run of which `test` is false, and one of which it is true.
  template <typename Test>
  std::optional<std::pair<const DiffRun*, const DiffRun*>> differing(Test test) const {
    const auto without = std::ranges::find_if_not(runs_, test);
    const auto with = std::ranges::find_if(runs_, test);
    if (without == runs_.end() || with == runs_.end()) return std::nullopt;
    return std::pair(&*without, &*with);
  }

  // Describes the share of each side's samples that has a fault, if those differ. With `sound`, `part` counts the rest.
  std::optional<std::string> gap_in(u64 Quality::*part, u64 Quality::*whole, bool sound) const {
    std::array<u64, 2> faulty{};
    std::array<u64, 2> all{};
    for (const DiffRun& run : runs_) {
      faulty[run.is_new ? 1 : 0] += sound ? run.quality.*whole - run.quality.*part : run.quality.*part;
      all[run.is_new ? 1 : 0] += run.quality.*whole;
    }
    const double before = percent_or_zero(faulty[0], all[0]);
    const double after = percent_or_zero(faulty[1], all[1]);
    if (std::abs(after - before) <= kTolerableGapPoints || faulty[after > before ? 1 : 0] < kLeastTellingSamples)
      return std::nullopt;
    return fmt::format("{:.1f}% of the old samples and {:.1f}% of the new", before, after);
  }

  std::span<const DiffRun> runs_;
};

}  // namespace

std::vector<DiffWarning> find_biases(std::span<const DiffRun> runs, CommonGround common, const MatchedProfile& matched,
                                     bool per_run) {
  BiasFinder finder(runs);
  finder.check_losses();
  finder.check_spaces();
  finder.check_waits();
  finder.check_stacks(common);
  finder.check_names(matched);
  finder.check_language_frames();
  finder.check_debug_data();
  if (per_run) finder.check_durations();
  finder.check_machines();
  return std::move(finder.warnings);
}

}  // namespace prof
