#include "analysis/quality.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/remedies.h"
#include "analysis/stack_roots.h"
#include "analysis/thread_states.h"
#include "base/text.h"
#include "base/units.h"
#include "records/stored_notices.h"

namespace prof {
namespace {

// Nearly every recording has a few samples in the loader or in an exiting thread. The manual lists these figures.
constexpr u64 kLeastFaultySamples = 5;
constexpr u64 kToleratedPercent = 3;
constexpr u64 kToleratedCallersPercent = 25;
constexpr u64 kEnoughSamples = 100;

// Only all is "100%", and only none is "0%".
std::string percent_of(u64 part, u64 whole) {
  if (part == 0 || part == whole) return part == 0 ? "0%" : "100%";
  return fmt::format("{:.1f}%", std::clamp(100 * static_cast<double>(part) / static_cast<double>(whole), 0.1, 99.9));
}

// Half of Wilson's 95% interval around a share of 50%, where it is widest.
double margin_for(u64 samples) {
  constexpr double kZ = 1.96;
  return 50 * kZ / std::sqrt(static_cast<double>(samples) + kZ * kZ);
}

// The samples that have one kind of fault, by image and by a number that stands for the cause.
class FaultTally {
 public:
  FaultTally(std::string_view kind, std::string_view predicate) : kind_(kind), predicate_(predicate) {}

  void add(ImageId image, u32 detail, u64 samples) {
    samples_[{image, detail}] += samples;
    total_ += samples;
  }
  u64 total() const { return total_; }

  // If there are too many: the main cause, and each other one that would be too much alone.
  template <typename Explain>
  std::vector<Shortfall> shortfalls(const Profile& profile, u64 whole, u64 tolerated_percent, Explain explain) const {
    const auto too_many = [&](u64 samples) {
      return samples >= kLeastFaultySamples && samples * 100 > whole * tolerated_percent;
    };
    if (!too_many(total_)) return {};
    std::map<std::string_view, std::map<std::string_view, Share>> by_cause;  // and then by the binary's name
    for (const auto& [key, samples] : samples_) {
      const Profile::Binary& binary = profile.images[key.first];
      Diagnosis diagnosis = explain(binary, key.second);
      Share& share = by_cause[diagnosis.cause][binary.name];
      // Several files may have one name. The choice among them must not depend on their ids.
      if (share.samples == 0 || diagnosis.reason < share.diagnosis.reason) share.diagnosis = std::move(diagnosis);
      share.pid = binary.image.pid;
      share.samples += samples;
    }
    std::vector<Shortfall> found;
    found.reserve(by_cause.size());
    for (const auto& [cause, binaries] : by_cause) found.push_back(describe(profile, binaries, whole));
    std::ranges::stable_sort(found, [](const Shortfall& a, const Shortfall& b) { return a.samples > b.samples; });
    while (found.size() > 1 && !too_many(found.back().samples)) found.pop_back();
    return found;
  }

 private:
  struct Share {
    u64 samples = 0;
    u32 pid = 0;
    Diagnosis diagnosis;
  };

  Shortfall describe(const Profile& profile, const std::map<std::string_view, Share>& binaries, u64 whole) const {
    const auto& [name, main] =
        *std::ranges::max_element(binaries, {}, [](const auto& one) { return one.second.samples; });
    u64 samples = 0;
    for (const auto& [other, share] : binaries) samples += share.samples;
    const std::string place = (samples - main.samples) * 10 < samples
                                  ? fmt::format(" in {}", name)
                                  : fmt::format(", {} in {}", percent_of(main.samples, whole), name);
    return {kind_,
            {fmt::format("{} {}{}: {}", percent_of(samples, whole), predicate_, place, main.diagnosis.reason),
             main.diagnosis.cause == kNoJitMapCause ? jit_remedy_for(profile, main.pid) : main.diagnosis.remedy},
            main.diagnosis.cause,
            std::string(name),
            samples};
  }

  std::string_view kind_;
  std::string_view predicate_;  // "of stacks are cut"
  std::map<std::pair<ImageId, u32>, u64> samples_;
  u64 total_ = 0;
};

class Assessor {
 public:
  Assessor(const Profile& profile, u64 kept_samples)
      : profile_(profile),
        traits_(traits_of_locations(profile)),
        quality_{.kept = kept_samples + profile.traced_samples,
                 .lost = profile.lost.samples,
                 .kernel_hidden = profile.kernel_hidden} {}

  Quality run() {
    for (const Chains chains : {Chains::None, Chains::PlainWalk, Chains::Checked}) count_all(chains);
    quality_.named = quality_.chosen - unnamed_.total();
    quality_.cut = cut_.total();
    quality_.unnamed_callers = callers_.total();
    for (Notice& notice : explain_losses(profile_.lost, quality_.kept))
      quality_.shortfalls.push_back({"loss", std::move(notice)});
    for (const Notice& notice : profile_.trace_errors) quality_.shortfalls.push_back({"trace_error", notice});
    quality_.broken_trace = !profile_.trace_errors.empty();
    quality_.counts_instructions = profile_.events.size() == 1 && profile_.events[0].exact;
    judge_stacks_and_names();
    sort_notices();
    judge_events();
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

  // Each stack is looked at once, in the order of their memory.
  void count_all(Chains chains) {
    if (std::ranges::count(profile_.events, chains, chains_of) == 0) return;
    std::vector<u64> samples(profile_.stacks.size());
    for (const Profile::Entry& entry : profile_.entries) {
      if (chains_of(profile_.events[entry.event]) == chains) samples[entry.stack] += entry.weight.samples;
    }
    for (StackId id = 0; id < samples.size(); ++id) {
      if (samples[id] != 0) count(id, samples[id], chains);
    }
  }

  void count(StackId id, u64 samples, Chains chains) {
    std::span<const LocationId> stack = profile_.locations_of(id);
    quality_.chosen += samples;
    if (is_state_mark(profile_, stack[0])) stack = stack.subspan(1);
    if (stack.empty()) return;
    if (traits_[stack[0]].unnamed) unnamed_.add(image_of(stack[0]), 0, samples);
    if (chains == Chains::None) return;

    const bool plain_walk = chains == Chains::PlainWalk;
    const StackEnd end = profile_.stacks[id].end;
    stack = credible_part(stack, traits_);
    quality_.with_stacks += samples;
    quality_.plain_walk |= plain_walk;
    if (end == StackEnd::Root) quality_.whole += samples;
    if (is_cut(end)) cut_.add(image_of(stack.back()), static_cast<u32>(end) | (plain_walk ? kPlainWalk : 0), samples);

    // Distributions strip the few frames outside main() and outside a thread's function, and no one misses them.
    while (stack.size() > 1 && (traits_[stack.back()].root || traits_[stack.back()].in_runtime))
      stack = stack.first(stack.size() - 1);
    const auto caller =
        std::find_if(stack.begin() + 1, stack.end(), [&](LocationId at) { return traits_[at].unnamed; });
    if (caller != stack.end()) callers_.add(image_of(*caller), 0, samples);
  }

  void judge_stacks_and_names() {
    const auto why_cut = [](const Profile::Binary& binary, u32 detail) {
      return diagnose_cut(static_cast<StackEnd>(detail & ~kPlainWalk), (detail & kPlainWalk) != 0, binary);
    };
    const auto why_unnamed = [](const Profile::Binary& binary, u32 /*detail*/) { return diagnose_names(binary); };
    std::vector<Shortfall>& found = quality_.shortfalls;
    for (Shortfall& one : cut_.shortfalls(profile_, quality_.with_stacks, kToleratedPercent, why_cut))
      found.push_back(std::move(one));
    for (Shortfall& one : unnamed_.shortfalls(profile_, quality_.chosen, kToleratedPercent, why_unnamed))
      found.push_back(std::move(one));
    for (Shortfall& one : callers_.shortfalls(profile_, quality_.with_stacks, kToleratedCallersPercent, why_unnamed)) {
      const auto says_it = [&](const Shortfall& other) {
        return other.cause == one.cause && other.binary == one.binary;
      };
      if (std::ranges::none_of(found, says_it)) found.push_back(std::move(one));
    }
  }

  void sort_notices() {
    std::string remedy = "record as root, or set kernel.perf_event_paranoid to 1";
    // Without its mappings, a process's samples have one of these faults.
    const bool lacks_mappings = std::ranges::any_of(quality_.shortfalls, [](const Shortfall& one) {
      return one.cause == "unmapped" || one.cause == "no_user_stack";
    });
    for (const Notice& notice : profile_.notices) {
      if (notice.message.ends_with(kClosedMappingsEnding) && !lacks_mappings) continue;
      if (notice.message == kKernelHiddenNotice || notice.message == kStacklessWaitsNotice) {
        remedy = notice.remedy;
      } else if (notice.message.ends_with(kClockFallbackEnding)) {
        quality_.clock_fallback = true;
      } else if (std::ranges::count(quality_.warnings, notice) == 0) {
        quality_.warnings.push_back(notice);
      }
    }
    if (!quality_.kernel_hidden) return;
    const std::string message(has_wall_time(profile_) ? kStacklessWaitsNotice
                                                      : "kernel time was hidden, so shares are of user time alone");
    quality_.shortfalls.push_back({"kernel_hidden", {message, remedy}});
  }

  void judge_events() {
    for (const Profile::Event& event : profile_.events) {
      quality_.has_user |= !event.attr.exclude_user;
      quality_.has_kernel |= !event.attr.exclude_kernel;
    }
    judge_sample_counts(quality_, profile_.events);
  }

  const Profile& profile_;
  const std::vector<LocationTraits> traits_;
  Quality quality_;
  FaultTally cut_{"cut_stacks", "of stacks are cut"};
  FaultTally unnamed_{"unnamed_samples", "of samples have no name"};
  FaultTally callers_{"unnamed_callers", "of stacks have a caller with no name"};
};

std::string summarize_stacks(const Quality& quality) {
  if (quality.with_stacks == 0) return "no stacks recorded";
  const auto share = [&](u64 samples) { return percent_of(samples, quality.with_stacks); };
  const u64 unjudged = quality.with_stacks - quality.whole - quality.cut;
  std::string text = unjudged * 100 <= quality.with_stacks * kToleratedPercent
                         ? share(quality.whole) + " whole stacks"
                         : fmt::format("{} whole stacks, {} possibly whole but ending in unnamed code",
                                       share(quality.whole), share(unjudged));
  if (quality.plain_walk) text += " (by frame pointers: a frameless leaf's caller may be missing)";
  return text;
}

}  // namespace

void judge_sample_counts(Quality& quality, std::span<const Profile::Event> events) {
  const Profile::Event* sparsest = nullptr;
  for (const Profile::Event& event : events) {
    const bool takes_every_hit = !event.attr.freq && event.attr.sample_period == 1;
    // Wall time is measured, and only its running part is estimated.
    if (takes_every_hit || event.wall || event.total.samples == 0) continue;
    if (!sparsest || event.total.samples < sparsest->total.samples) sparsest = &event;
  }
  quality.too_few_samples = sparsest ? sparsest->total.samples < kEnoughSamples : quality.chosen == 0;
  if (!sparsest) return;
  quality.margin = margin_for(sparsest->total.samples);
  if (!quality.too_few_samples) return;
  const std::string of_event =
      events.size() == 1
          ? ""
          : fmt::format(" of {}{}{}", sparsest->name, sparsest->cgroup.empty() ? "" : " in ", sparsest->cgroup);
  quality.shortfalls.push_back(
      {"too_few_samples",
       {fmt::format("too few samples{} to trust: with {}, a share may be off by {:.0f} percentage points", of_event,
                    sparsest->total.samples, *quality.margin),
        fmt::format("{}record for longer, or at a higher rate (-F); 1,000 samples give 3 points",
                    quality.chosen < quality.kept ? "choose more of the samples, " : "")}});
}

Quality assess_quality(const Profile& profile, u64 kept_samples) { return Assessor(profile, kept_samples).run(); }

std::string summarize(const Quality& quality) {
  std::string counts = count_of(quality.kept, quality.counts_instructions ? "instruction" : "sample");
  if (quality.chosen < quality.kept) counts = fmt::format("{} of {}", format_count(quality.chosen), counts);
  if (quality.margin && !quality.too_few_samples) counts += fmt::format(" (margin {:.1f} points)", *quality.margin);
  std::vector<std::string> parts{
      fmt::format("{}, {} lost", counts, quality.lost == 0 ? "none" : format_count(quality.lost))};
  if (quality.broken_trace) parts[0] = (quality.lost == 0 ? counts : parts[0]) + ", from a trace with faults";
  if (quality.chosen > 0) {
    parts.push_back(summarize_stacks(quality));
    parts.push_back(percent_of(quality.named, quality.chosen) + " named");
  }
  if (!quality.kernel_hidden)
    parts.emplace_back(!quality.has_kernel ? "user only" : quality.has_user ? "user and kernel" : "kernel only");
  if (quality.clock_fallback) parts.emplace_back("cpu-clock in place of cycles");
  return join(parts, "; ");
}

}  // namespace prof
