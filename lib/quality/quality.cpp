#include "quality/quality.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/stack_roots.h"
#include "profile/thread_states.h"
#include "quality/fault_tally.h"

namespace prof {
namespace {

// The manual lists these figures.
constexpr u64 kToleratedPercent = 3;
constexpr u64 kToleratedCallersPercent = 25;
constexpr u64 kEnoughSamples = 100;
// More than these, as of a whole family of tracepoints, would repeat each warning too often.
constexpr size_t kMostEventsJudgedAlone = 4;

// Half of Wilson's 95% interval around a share of 50%, where it is widest.
double margin_for(u64 samples) {
  constexpr double kZ = 1.96;
  return 50 * kZ / std::sqrt(static_cast<double>(samples) + kZ * kZ);
}

// Samples of unequal weight tell less than as many equal ones: this is Kish's effective sample size.
u64 effective_samples(Weight total, double squared_periods) {
  if (squared_periods == 0) return total.samples;
  return static_cast<u64>(std::round(std::pow(static_cast<double>(total.period), 2) / squared_periods));
}

// Events of one name, as in several cgroups, have periods in one unit. Unlike events count by their samples.
std::vector<double> find_samples_per_period(std::span<const Profile::Event> events) {
  std::map<std::string_view, Weight> totals;
  for (const Profile::Event& event : events) totals[event.name] += event.total;
  std::vector<double> ratios;
  for (const Profile::Event& event : events) {
    const Weight total = totals[event.name];
    ratios.push_back(static_cast<double>(total.samples) / static_cast<double>(std::max<u64>(total.period, 1)));
  }
  return ratios;
}

class Assessor {
 public:
  Assessor(const Profile& profile, u64 kept_samples)
      : profile_(profile),
        traits_(traits_of_locations(profile)),
        quality_{.kept = kept_samples + profile.traced_samples,
                 .lost = profile.lost.samples,
                 .events = std::vector<EventQuality>(profile.events.size()),
                 .wall = has_wall_time(profile),
                 .kernel_hidden = profile.kernel_hidden} {}

  Quality run() {
    find_gap_locations();
    group_events();
    for (const Chains chains : {Chains::None, Chains::PlainWalk, Chains::Checked}) count_all(chains);
    for (Notice& notice : explain_losses(profile_.lost, quality_.kept))
      quality_.shortfalls.push_back({"loss", std::move(notice)});
    for (const Notice& notice : profile_.trace_errors) quality_.shortfalls.push_back({"trace_error", notice});
    quality_.broken_trace = !profile_.trace_errors.empty();
    quality_.counts_instructions = profile_.events.size() == 1 && profile_.events[0].exact;
    for (const auto& [event, faults] : faults_) judge_stacks_and_names(event, faults);
    sort_notices();
    judge_debug_data();
    for (const Profile::Event& event : profile_.events) {
      quality_.has_user |= !event.attr.exclude_user;
      quality_.has_kernel |= !event.attr.exclude_kernel;
    }
    judge_events(quality_, profile_.events);
    return std::move(quality_);
  }

 private:
  static constexpr u32 kPlainWalk = 0x100;  // beside a StackEnd

  ImageId image_of(LocationId id) const { return profile_.locations[id].image; }

  enum class Chains : u8 { None, PlainWalk, Checked };

  static Chains chains_of(const Profile::Event& event) {
    if (!has_call_chains(event.attr)) return Chains::None;
    const bool checked = event.attr.sample_stack_user != 0 || has_lbr_call_stacks(event.attr) || event.traced;
    return checked ? Chains::Checked : Chains::PlainWalk;
  }

  // Each fault comes with the image that has it.
  struct Verdict {
    bool whole = false;
    bool stackless = false;
    std::optional<ImageId> unnamed;
    std::optional<ImageId> cut;
    std::optional<ImageId> unnamed_caller;
    std::optional<Quality::Gap> gap;
  };

  // Of the events that have one name.
  struct Faults {
    Portion all;
    Portion with_stacks;
    FaultTally cut{"cut_stacks", "of stacks are cut"};
    FaultTally unnamed{"unnamed_samples", "of samples have no name"};
    FaultTally callers{"unnamed_callers", "of stacks have a caller with no name"};
    std::map<Quality::Gap, Portion> gaps;
  };

  void find_gap_locations() {
    for (ImageId image = 0; image < profile_.images.size(); ++image) {
      if (language_of(profile_.images[image].image) != Language::Gap) continue;
      is_gap_.resize(profile_.locations.size());
      for (LocationId id = 0; id < is_gap_.size(); ++id) is_gap_[id] = is_gap_[id] || image_of(id) == image;
    }
  }

  std::optional<Quality::Gap> gap_in(std::span<const LocationId> stack) const {
    if (is_gap_.empty()) return std::nullopt;
    const auto found = std::ranges::find_if(stack, [&](LocationId id) { return is_gap_[id]; });
    if (found == stack.end()) return std::nullopt;
    const SourceAddress gap = SourceAddress::from_offset(profile_.locations[*found].offset);
    return Quality::Gap(static_cast<Language>(gap.function - 1), static_cast<GapCause>(gap.line));
  }

  // One event's many good samples must not hide another's bad ones.
  void group_events() {
    for (const Profile::Event& event : profile_.events) {
      if (event.total.samples != 0) faults_[event.name];
    }
    if (faults_.size() == 1 || faults_.size() > kMostEventsJudgedAlone) faults_.clear();
    const bool alone = !faults_.empty();
    for (const Profile::Event& event : profile_.events)
      faults_of_event_.push_back(&faults_[alone ? std::string_view(event.name) : ""]);
  }

  // Each stack is looked at once, in the order of their memory.
  void count_all(Chains chains) {
    if (std::ranges::count(profile_.events, chains, chains_of) == 0) return;
    const std::vector<double> samples_per_period = find_samples_per_period(profile_.events);
    const auto is_counted = [&](const Profile::Entry& entry) {
      return chains_of(profile_.events[entry.event]) == chains;
    };
    std::vector<bool> used(profile_.stacks.size());
    for (const Profile::Entry& entry : profile_.entries) {
      if (is_counted(entry) && (entry.weight.samples != 0 || entry.weight.period != 0)) used[entry.stack] = true;
    }
    std::vector<Verdict> verdicts(used.size());
    for (StackId id = 0; id < used.size(); ++id) {
      if (used[id]) verdicts[id] = judge_stack(id, chains);
    }
    for (const Profile::Entry& entry : profile_.entries) {
      if (!is_counted(entry)) continue;
      const Verdict& verdict = verdicts[entry.stack];
      count_entry(entry, verdict, chains);
      const double worth = static_cast<double>(entry.weight.period) * samples_per_period[entry.event];
      const Portion portion{static_cast<u64>(std::llrint(worth * Portion::kAverageSample)), entry.weight.samples,
                            entry.state != ThreadState::Running};
      Faults& faults = *faults_of_event_[entry.event];
      quality_.chosen += portion.samples;
      faults.all += portion;
      if (chains != Chains::None) faults.with_stacks += portion;
      if (verdict.unnamed) faults.unnamed.add(*verdict.unnamed, 0, portion);
      if (verdict.unnamed_caller) faults.callers.add(*verdict.unnamed_caller, 0, portion);
      if (verdict.gap) {
        faults.gaps[*verdict.gap] += portion;
        quality_.gaps[*verdict.gap] += portion.samples;
      }
      if (!verdict.cut) continue;
      const auto end = static_cast<u32>(profile_.stacks[entry.stack].end);
      faults.cut.add(*verdict.cut, end | (chains == Chains::PlainWalk ? kPlainWalk : 0), portion);
    }
  }

  void count_entry(const Profile::Entry& entry, const Verdict& verdict, Chains chains) {
    const auto period_if = [&](bool holds) { return holds ? entry.weight.period : 0; };
    const auto period = static_cast<double>(entry.weight.period);
    quality_.events[entry.event] +=
        {.all = entry.weight.period,
         .named = period_if(!verdict.unnamed),
         .with_stacks = period_if(chains != Chains::None),
         .whole = period_if(verdict.whole),
         .cut = period_if(verdict.cut.has_value()),
         .stackless = period_if(verdict.stackless),
         .unnamed_callers = period_if(verdict.unnamed_caller.has_value()),
         .squared_periods = entry.squared_periods != 0
                                ? entry.squared_periods
                                : period * period / static_cast<double>(std::max<u64>(entry.weight.samples, 1))};
  }

  Verdict judge_stack(StackId id, Chains chains) {
    std::span<const LocationId> stack = profile_.locations_of(id);
    if (is_state_mark(profile_, stack[0])) stack = stack.subspan(1);
    if (stack.empty()) return {.stackless = chains != Chains::None};
    Verdict verdict{.gap = gap_in(stack)};
    if (traits_[stack[0]].unnamed) verdict.unnamed = image_of(stack[0]);
    if (chains == Chains::None) return verdict;

    const bool plain_walk = chains == Chains::PlainWalk;
    const StackEnd end = profile_.stacks[id].end;
    stack = credible_part(stack, traits_);
    if (verdict.gap && stack.size() > 1 && is_gap_[stack.back()]) stack = stack.first(stack.size() - 1);
    quality_.plain_walk |= plain_walk;
    verdict.whole = end == StackEnd::Root;
    if (is_cut(end)) verdict.cut = image_of(stack.back());

    // Distributions strip the few frames outside main() and outside a thread's function, and no one misses them.
    while (stack.size() > 1 && (traits_[stack.back()].root || traits_[stack.back()].in_runtime))
      stack = stack.first(stack.size() - 1);
    const auto caller =
        std::find_if(stack.begin() + 1, stack.end(), [&](LocationId at) { return traits_[at].unnamed; });
    if (caller != stack.end()) verdict.unnamed_caller = image_of(*caller);
    return verdict;
  }

  // A cause that holds for a whole process is told however small its share of the recording.
  static void explain_gaps(const Faults& faults, std::vector<Shortfall>& found) {
    u64 weight = 0;
    for (const auto& [gap, portion] : faults.gaps) weight += portion.weight;
    const bool too_much = weight * 100 > faults.all.weight * kToleratedPercent;
    for (const auto& [gap, portion] : faults.gaps) {
      const auto [language, cause] = gap;
      const bool by_chance = cause == GapCause::FailedCheck || cause == GapCause::ReadTooLate;
      if ((portion.samples < kLeastFaultySamples && !portion.measured) || (by_chance && !too_much)) continue;
      const Diagnosis why = diagnose_gap(language, cause);
      found.push_back({"missing_frames",
                       {fmt::format("{} of samples lack {} frames: {}", percent_of(portion.weight, faults.all.weight),
                                    name_of(language), why.reason),
                        why.remedy},
                       why.cause,
                       image_of_language(static_cast<Language>(static_cast<size_t>(language) % kLanguageSlots)).path,
                       portion.samples});
    }
  }

  void judge_stacks_and_names(std::string_view event_name, const Faults& faults) {
    const auto why_cut = [this](const Profile::Binary& binary, u32 detail) {
      const bool plain_walk = (detail & kPlainWalk) != 0;
      // There is one, as it had this stack.
      const auto event =
          std::ranges::find(profile_.events, plain_walk ? Chains::PlainWalk : Chains::Checked, chains_of);
      return diagnose_cut(static_cast<StackEnd>(detail & ~kPlainWalk), plain_walk, event->attr, binary);
    };
    const auto why_unnamed = [&lost = profile_.lost](const Profile::Binary& binary, u32 /*detail*/) {
      Diagnosis why = diagnose_names(binary);
      // perf's recordings count lost mappings among the samples. The loss has a warning of its own, with the remedy.
      if (why.cause == "unmapped" && lost.samples + lost.side_band != 0)
        why.remedy.insert(0, "the lost records may have held the mappings, so mend that first; ");
      return why;
    };
    std::vector<Shortfall> found =
        faults.cut.shortfalls(profile_, faults.with_stacks.weight, kToleratedPercent, why_cut);
    for (Shortfall& one : faults.unnamed.shortfalls(profile_, faults.all.weight, kToleratedPercent, why_unnamed))
      found.push_back(std::move(one));
    for (Shortfall& one :
         faults.callers.shortfalls(profile_, faults.with_stacks.weight, kToleratedCallersPercent, why_unnamed)) {
      const auto says_it = [&](const Shortfall& other) {
        return other.cause == one.cause && other.binary == one.binary;
      };
      if (std::ranges::none_of(found, says_it)) found.push_back(std::move(one));
    }
    explain_gaps(faults, found);
    // script and the timeline count the samples of a recording whose report weighs its waits.
    std::string basis = faults.all.measured ? "by wall time, " : "";
    if (!event_name.empty()) basis = fmt::format("for {}, ", event_name);
    for (Shortfall& one : found) {
      one.event = event_name;
      one.notice.message.insert(0, basis);
      quality_.shortfalls.push_back(std::move(one));
    }
  }

  void judge_debug_data() {
    std::map<std::string, Notice> notices;  // in an order that does not depend on the images' ids
    for (const Profile::Binary& binary : profile_.images) {
      if (const auto notice = diagnose_debug_data(binary)) notices.emplace(notice->message, *notice);
    }
    for (auto& [message, notice] : notices) quality_.warnings.push_back(std::move(notice));
  }

  // The notice names one process whose mappings were closed, and counts the others. An older one has no figures.
  bool may_be_sampled(const Notice& closed) const {
    if (closed.figures.size() < 3 || closed.figures[2].number != 0) return true;
    return std::ranges::count(profile_.threads, closed.figures[0].number, &Profile::Thread::pid) != 0;
  }

  void sort_notices() {
    std::string remedy = "record as root, or set kernel.perf_event_paranoid to 1";
    // Without its mappings, a process's samples have one of these faults.
    const bool lacks_mappings = std::ranges::any_of(quality_.shortfalls, [](const Shortfall& one) {
      return one.cause == "unmapped" || one.cause == "no_user_stack";
    });
    for (const Notice& notice : profile_.notices) {
      if (notice.kind == NoticeKind::ClosedMappings && !(lacks_mappings && may_be_sampled(notice))) continue;
      if (notice.kind == NoticeKind::KernelHidden || notice.kind == NoticeKind::StacklessWaits) {
        remedy = notice.remedy;
      } else if (notice.kind == NoticeKind::ClockFallback) {
        quality_.clock_fallback = true;
      } else if (std::ranges::count(quality_.warnings, notice) == 0) {
        quality_.warnings.push_back(notice);
      }
    }
    if (!quality_.kernel_hidden) return;
    const std::string message(quality_.wall ? make_notice(NoticeKind::StacklessWaits, {0}).message
                                            : "kernel time was hidden, so shares are of user time alone");
    quality_.shortfalls.push_back({"kernel_hidden", {message, remedy}});
  }

  const Profile& profile_;
  const std::vector<LocationTraits> traits_;
  std::vector<bool> is_gap_;  // by location; empty if none is
  Quality quality_;
  std::map<std::string_view, Faults> faults_;
  std::vector<Faults*> faults_of_event_;
};

std::string summarize_stacks(const Quality& quality) {
  const double all = quality.sum(&EventQuality::with_stacks);
  if (all == 0) return "no stacks recorded";
  const double whole = quality.sum(&EventQuality::whole);
  const double stackless = quality.sum(&EventQuality::stackless);
  std::string text = percent_of(whole, all) + " whole stacks";
  const auto mention = [&](double part, std::string_view what) {
    if (part * 100 > all * kToleratedPercent) text += fmt::format(", {} {}", percent_of(part, all), what);
  };
  mention(all - whole - stackless - quality.sum(&EventQuality::cut), "possibly whole but ending in unnamed code");
  mention(stackless, "without a stack");
  if (quality.plain_walk) text += " (by frame pointers: a frameless leaf's caller may be missing)";
  return text;
}

void judge_sample_counts(Quality& quality, std::span<const Profile::Event> events) {
  const Profile::Event* sparsest = nullptr;
  u64 fewest = 0;
  for (size_t index = 0; index < events.size(); ++index) {
    const Profile::Event& event = events[index];
    const bool takes_every_hit = !event.attr.freq && event.attr.sample_period == 1;
    // Wall time is measured, and only its running part is estimated.
    if (takes_every_hit || event.wall || event.total.samples == 0) continue;
    const u64 samples = effective_samples(event.total, quality.events[index].squared_periods);
    if (sparsest && samples >= fewest) continue;
    sparsest = &event;
    fewest = samples;
  }
  quality.too_few_samples = sparsest ? fewest < kEnoughSamples : quality.chosen == 0;
  if (!sparsest) return;
  quality.margin = margin_for(fewest);
  if (!quality.too_few_samples) return;
  const std::string event = sparsest->name + (sparsest->cgroup.empty() ? "" : " in " + sparsest->cgroup);
  const u64 samples = sparsest->total.samples;
  quality.shortfalls.push_back(
      {"too_few_samples",
       make_notice(NoticeKind::TooFewSamples, {events.size() == 1 ? "" : event, samples, fewest == samples ? 0 : fewest,
                                               std::llrint(*quality.margin), quality.chosen < quality.kept})});
}

}  // namespace

EventQuality& EventQuality::operator+=(const EventQuality& other) {
  all += other.all;
  named += other.named;
  with_stacks += other.with_stacks;
  whole += other.whole;
  cut += other.cut;
  stackless += other.stackless;
  unnamed_callers += other.unnamed_callers;
  squared_periods += other.squared_periods;
  return *this;
}

double Quality::sum(u64 EventQuality::*figure) const {
  double samples = 0;
  for (const EventQuality& event : events) samples += static_cast<double>(event.*figure) * event.samples_per_period;
  return samples;
}

void judge_events(Quality& quality, std::span<const Profile::Event> events) {
  const std::vector<double> samples_per_period = find_samples_per_period(events);
  for (size_t index = 0; index < events.size(); ++index)
    quality.events[index].samples_per_period = samples_per_period[index];
  const auto rounded = [&](u64 EventQuality::*figure) { return static_cast<u64>(std::llrint(quality.sum(figure))); };
  quality.with_stacks = rounded(&EventQuality::with_stacks);
  quality.cut = rounded(&EventQuality::cut);
  quality.named = std::min(quality.chosen, rounded(&EventQuality::named));
  judge_sample_counts(quality, events);
}

Quality assess_quality(const Profile& profile, u64 kept_samples) { return Assessor(profile, kept_samples).run(); }

std::string summarize(const Quality& quality) {
  std::string counts = count_of(quality.kept, quality.counts_instructions ? "instruction" : "sample");
  if (quality.chosen < quality.kept && !quality.wall)
    counts = fmt::format("{} of {}", format_count(quality.chosen), counts);
  if (quality.margin && !quality.too_few_samples) counts += fmt::format(" (margin {:.1f} points)", *quality.margin);
  std::vector<std::string> parts{
      fmt::format("{}, {} lost", counts, quality.lost == 0 ? "none" : format_count(quality.lost))};
  if (quality.broken_trace) parts[0] = (quality.lost == 0 ? counts : parts[0]) + ", from a trace with faults";
  if (const double all = quality.sum(&EventQuality::all); all > 0) {
    parts.push_back(summarize_stacks(quality));
    parts.push_back(percent_of(quality.sum(&EventQuality::named), all) + " named");
  }
  for (const auto& [gap, samples] : quality.gaps) {
    std::string cause(diagnose_gap(gap.first, gap.second).cause);
    std::ranges::replace(cause, '_', ' ');
    parts.push_back(fmt::format("{} without {} frames ({})", count_of(samples, "sample"), name_of(gap.first), cause));
  }
  if (!quality.kernel_hidden)
    parts.emplace_back(!quality.has_kernel ? "user only" : quality.has_user ? "user and kernel" : "kernel only");
  if (quality.clock_fallback) parts.emplace_back("cpu-clock in place of cycles");
  return join(parts, "; ");
}

}  // namespace prof
