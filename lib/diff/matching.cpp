#include "diff/matching.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "base/text.h"
#include "diff/binary_groups.h"
#include "diff/stable_names.h"
#include "profile/function_names.h"
#include "profile/profile_tables.h"
#include "profile/source_labels.h"
#include "profile/stack_roots.h"
#include "symbols/demangle.h"

namespace prof {
namespace {

constexpr u32 kUnmatched = ~u32{0};
constexpr std::string_view kUnnamedCode = "[unnamed]";

// The part of an entry's stack that is compared; empty if the entry is not.
std::span<const LocationId> compared_part(const DiffRun& run, const Profile::Entry& entry, CommonGround common) {
  if (entry.event != run.event) return {};
  const Profile& profile = run.profile;
  std::span<const LocationId> stack = profile.locations_of(entry.stack);
  const auto in_kernel = [&](LocationId id) { return profile.images[profile.locations[id].image].image.in_kernel(); };
  if (!(in_kernel(stack[0]) ? common.kernel : common.user)) return {};
  return common.callers ? stack : stack.first(1);
}

std::vector<RunFunction> find_sampled(const DiffRun& run, CommonGround common, std::span<const std::string> labels) {
  const Profile& profile = run.profile;
  std::vector<RunFunction> functions(profile.functions.size());
  std::vector<bool> seen(profile.locations.size());
  for (const Profile::Entry& entry : profile.entries) {
    const std::span<const LocationId> stack = compared_part(run, entry, common);
    if (!stack.empty()) functions[profile.frames_of(stack[0]).back().function].own_samples += entry.weight.samples;
    for (const LocationId id : stack) seen[id] = true;
  }
  for (LocationId id = 0; id < seen.size(); ++id) {
    if (!seen[id]) continue;
    const std::span<const Profile::Frame> frames = profile.frames_of(id);
    functions[frames.back().function].real = true;
    for (const Profile::Frame& frame : frames.first(frames.size() - 1)) functions[frame.function].inlined = true;
  }
  parallel_for(functions.size(), [&](size_t id) {
    const Profile::Function& source = profile.functions[id];
    if (!functions[id].sampled() || source.labelled) return;
    if (source.source) {
      functions[id].name = functions[id].symbol = labels[id];
      return;
    }
    const bool jit = profile.images[source.image].image.is_jit();
    functions[id].symbol = jit ? stable_jit_name(source.symbol) : without_compiler_suffixes(source.symbol);
    functions[id].name = demangle(functions[id].symbol);
  });
  return functions;
}

// One name in one group of binaries.
struct Candidate {
  u32 group = 0;
  std::string name;
  std::string symbol;
  bool named = false;
  std::shared_ptr<const SourceName> source;
  std::array<Presence, 2> presence{};
  u32 successor = kUnmatched;  // which stands for this one too
  u32 predecessor = kUnmatched;
  FunctionId function = kUnmatched;

  bool only_on(size_t side) const { return presence[1 - side] == Presence::Absent; }
};

class RunMatcher {
 public:
  RunMatcher(std::span<const DiffRun> runs, CommonGround common) : runs_(runs), common_(common) {
    std::vector<const Profile*> profiles;
    for (const DiffRun& run : runs) profiles.push_back(&run.profile);
    const std::vector<std::vector<std::string>> labels = label_source_functions(profiles);
    for (size_t run = 0; run < runs.size(); ++run) sampled_.push_back(find_sampled(runs[run], common, labels[run]));
    binaries_ = group_binaries(runs, sampled_);
  }

  MatchedProfile match() && {
    for (size_t run = 0; run < runs_.size(); ++run) add_candidates(run);
    adopt_bare_copies();
    // Moved to another binary; then, in the same one, with other parameters or at another line.
    pair_leftovers([&](const Candidate& one) { return std::pair(u32{in_kernel(one)}, std::string_view(one.name)); });
    pair_leftovers([&](const Candidate& one) { return std::pair(one.group, loose_name(one)); });
    for (Candidate& candidate : candidates_) {
      if (candidate.successor == kUnmatched) add_function(candidate);
    }
    tables_.thread({});
    for (size_t run = 0; run < runs_.size(); ++run) add_entries(run);
    for (const BinaryGroup& group : binaries_.groups) {
      if (group.named_on_one_side) matched_.pooled_binaries.push_back(label_of(group, group));
    }
    return std::move(matched_);
  }

 private:
  // What becomes of a function's inlined copies.
  enum class Copies : u8 { Hidden, Shown, TakeSamples };

  const BinaryGroup& group_of(const Candidate& candidate) const { return binaries_.groups[candidate.group]; }
  bool in_kernel(const Candidate& candidate) const { return Image{group_of(candidate).kind}.in_kernel(); }

  std::string_view loose_name(const Candidate& candidate) const {
    const bool jit = group_of(candidate).kind == Image::Kind::Anonymous;
    return jit ? without_script_position(candidate.name) : bare_name(candidate.name);
  }

  void add_candidates(size_t run) {
    const Profile& profile = runs_[run].profile;
    std::vector<u32>& ids = candidate_of_.emplace_back(profile.functions.size(), kUnmatched);
    for (FunctionId id = 0; id < ids.size(); ++id) {
      const RunFunction& function = sampled_[run][id];
      const Profile::Function& source = profile.functions[id];
      if (!function.sampled()) continue;
      Candidate made{binaries_.of_image[run][source.image], function.name, function.symbol, true, source.source};
      const BinaryGroup& group = group_of(made);
      if (made.name.empty() || group.named_on_one_side) {
        // Where a function without a symbol starts means something only within one build.
        const bool by_start = source.labelled && group.one_build && !group.named_on_one_side;
        made.symbol = by_start ? source.symbol : kUnnamedCode;
        made.name = by_start ? fmt::format("+{:#x}", source.start) : kUnnamedCode;
        made.named = false;
        made.source = nullptr;
      }
      const auto [found, added] = by_name_.try_emplace({made.group, made.name}, candidates_.size());
      if (added) candidates_.push_back(std::move(made));
      ids[id] = found->second;
      Presence& presence = candidates_[found->second].presence[runs_[run].is_new ? 1 : 0];
      presence = std::max(presence, function.real ? Presence::Real : Presence::Inlined);
    }
  }

  // Debug data gives no parameters for the inlined copies of a static C++ function.
  void adopt_bare_copies() {
    absl::flat_hash_map<u32, u32> owners;  // kUnmatched where there are overloads
    for (u32 id = 0; id < candidates_.size(); ++id) {
      const Candidate& real = candidates_[id];
      if (std::ranges::max(real.presence) != Presence::Real || !real.symbol.starts_with("_Z")) continue;
      const auto copy = by_name_.find({real.group, std::string(bare_name(real.name))});
      if (copy == by_name_.end() || std::ranges::max(candidates_[copy->second].presence) == Presence::Real) continue;
      if (const auto [owner, added] = owners.try_emplace(copy->second, id); !added) owner->second = kUnmatched;
    }
    for (const auto& [copy, owner] : owners) {
      if (owner == kUnmatched) continue;
      candidates_[copy].successor = owner;
      for (const size_t side : {0U, 1U})
        candidates_[owner].presence[side] =
            std::max(candidates_[owner].presence[side], candidates_[copy].presence[side]);
    }
  }

  // Pairs a name that only the old side has with one that only the new side has, if they alone share a key.
  template <typename Key>
  void pair_leftovers(Key key_of) {
    absl::flat_hash_map<std::pair<u32, std::string_view>, std::array<std::vector<u32>, 2>> leftovers;
    for (u32 id = 0; id < candidates_.size(); ++id) {
      const Candidate& one = candidates_[id];
      if (!one.named || one.source || one.successor != kUnmatched || one.predecessor != kUnmatched) continue;
      if (one.only_on(0) || one.only_on(1)) leftovers[key_of(one)][one.only_on(1) ? 1 : 0].push_back(id);
    }
    for (const auto& [key, sides] : leftovers) {
      if (sides[0].size() != 1 || sides[1].size() != 1) continue;
      Candidate& before = candidates_[sides[0][0]];
      Candidate& after = candidates_[sides[1][0]];
      // Every program has these, and within one build two names are two functions.
      if (after.name == "main" || after.name == "_start" || (before.group == after.group && group_of(after).one_build))
        continue;
      before.successor = sides[1][0];
      after.predecessor = sides[0][0];
      after.presence[0] = before.presence[0];
    }
  }

  static std::string label_of(const BinaryGroup& before, const BinaryGroup& after) {
    const auto listed = [](const std::set<std::string>& names) {
      return join(std::vector(names.begin(), names.end()), ",");
    };
    const std::string old_names = listed(before.names[0]);
    const std::string new_names = listed(after.names[1]);
    if (old_names.empty() || new_names.empty()) return old_names + new_names;
    return old_names == new_names ? old_names : fmt::format("{} -> {}", old_names, new_names);
  }

  ImageId image_for(u32 old_group, u32 new_group) {
    const auto [found, added] = images_.try_emplace({old_group, new_group}, matched_.profile.images.size());
    if (!added) return found->second;
    const BinaryGroup& before = binaries_.groups[old_group];
    const BinaryGroup& after = binaries_.groups[new_group];
    const std::string label = label_of(before, after);
    matched_.profile.images.push_back({{.kind = after.kind, .pid = label == kAnyJitName ? 1U : 0U}, label});
    std::vector<std::string>& aliases = matched_.image_aliases.emplace_back();
    std::ranges::set_union(before.aliases[0], after.aliases[1], std::back_inserter(aliases));
    return found->second;
  }

  void add_function(Candidate& after) {
    const Candidate& before = after.predecessor == kUnmatched ? after : candidates_[after.predecessor];
    after.function = static_cast<FunctionId>(matched_.functions.size());
    matched_.profile.functions.push_back({.symbol = after.symbol,
                                          .image = image_for(before.group, after.group),
                                          .in_kernel = in_kernel(after),
                                          .labelled = !after.named,
                                          .source = after.source});
    matched_.functions.push_back({after.presence, before.name == after.name ? "" : before.name});

    // Copies that only one side's debug data shows would look like new cost, unless the other side has the function.
    const auto real_sides = std::ranges::count(after.presence, Presence::Real);
    const bool shown = group_of(before).shows_inlining && group_of(after).shows_inlining;
    const bool rebuilt = before.group != after.group || !group_of(after).one_build;
    const bool takes_samples = rebuilt && (shown ? real_sides > 0 : real_sides == 1);
    copies_.push_back(!after.named    ? Copies::Hidden
                      : takes_samples ? Copies::TakeSamples
                      : shown         ? Copies::Shown
                                      : Copies::Hidden);
  }

  FunctionId matched_function(size_t run, FunctionId id) const {
    const Candidate* candidate = &candidates_[candidate_of_[run][id]];
    while (candidate->successor != kUnmatched) candidate = &candidates_[candidate->successor];
    return candidate->function;
  }

  LocationId intern_location(const std::vector<FunctionId>& functions) {
    Profile& profile = matched_.profile;
    const auto [found, added] = locations_.try_emplace(functions, profile.locations.size());
    if (added) {
      profile.locations.push_back({.image = profile.functions[functions.back()].image,
                                   .first_frame = static_cast<u32>(profile.frames.size()),
                                   .frame_count = static_cast<u32>(functions.size())});
      for (const FunctionId function : functions) profile.frames.push_back({function});
    }
    return found->second;
  }

  std::vector<LocationId> restate_location(size_t run, LocationId id) {
    std::vector<LocationId> locations;
    std::vector<FunctionId> pending;
    const std::span<const Profile::Frame> frames = runs_[run].profile.frames_of(id);
    for (const Profile::Frame& frame : frames) {
      const FunctionId function = matched_function(run, frame.function);
      const bool real = &frame == &frames.back();
      if (!real && copies_[function] == Copies::Hidden) continue;
      // Debug data puts the body of "f.part.0" inside it, as an inlined f.
      if (pending.empty() || pending.back() != function) pending.push_back(function);
      if (!real && copies_[function] != Copies::TakeSamples) continue;
      const LocationId location = intern_location(pending);
      const bool repeats = pending.size() == 1 && !locations.empty() &&
                           matched_.profile.frames_of(locations.back()).back().function == function;
      if (!repeats) locations.push_back(location);
      pending.clear();
    }
    return locations;
  }

  void add_entries(size_t run) {
    const Profile& source = runs_[run].profile;
    Profile::Event& event = matched_.profile.events.emplace_back(runs_[run].compared());
    event.total = {};
    std::vector<std::vector<LocationId>> restated(source.locations.size());
    std::vector<StackId> stacks(source.stacks.size(), kUnmatched);
    std::vector<LocationId> locations;
    for (const Profile::Entry& entry : source.entries) {
      const std::span<const LocationId> stack = compared_part(runs_[run], entry, common_);
      if (stack.empty()) continue;
      if (stacks[entry.stack] == kUnmatched) {
        locations.clear();
        for (const LocationId id : stack) {
          if (restated[id].empty()) restated[id] = restate_location(run, id);
          locations.insert(locations.end(), restated[id].begin(), restated[id].end());
        }
        const bool cut = common_.callers && is_cut(source.stacks[entry.stack].end);
        stacks[entry.stack] = tables_.stack(locations, cut ? StackEnd::TooDeep : StackEnd::Root);
      }
      matched_.profile.entries.push_back({.event = static_cast<u32>(run),
                                          .stack = stacks[entry.stack],
                                          .slice = entry.slice,
                                          .state = entry.state,
                                          .weight = entry.weight});
      event.total += entry.weight;
    }
  }

  std::span<const DiffRun> runs_;
  CommonGround common_;
  RunFunctions sampled_;
  BinaryGroups binaries_;
  std::vector<Candidate> candidates_;
  absl::flat_hash_map<std::pair<u32, std::string>, u32> by_name_;
  std::vector<std::vector<u32>> candidate_of_;  // by run and function
  std::vector<Copies> copies_;                  // by matched function
  std::map<std::pair<u32, u32>, ImageId> images_;
  absl::flat_hash_map<std::vector<FunctionId>, LocationId> locations_;
  MatchedProfile matched_;
  ProfileTables tables_{matched_.profile};
};

}  // namespace

CommonGround common_ground(std::span<const DiffRun> runs) {
  CommonGround common;
  for (const DiffRun& run : runs) {
    const Attr& attr = run.compared().attr;
    common.callers &= has_call_chains(attr);
    if (run.compared().wall) continue;  // the runs agree, or have been refused
    common.kernel &= !attr.exclude_kernel;
    common.user &= !attr.exclude_user;
  }
  return common;
}

MatchedProfile match_runs(std::span<const DiffRun> runs, CommonGround common) {
  return RunMatcher(runs, common).match();
}

}  // namespace prof
