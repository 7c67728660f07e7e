// Names that come out alike get back the first omission in which they differ, round after round.
#include "profile/short_names.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/parallel.h"

namespace prof {
namespace {

// Names that are still alike after this many are shown whole.
constexpr int kMostRounds = 16;

class Shortener {
 public:
  explicit Shortener(std::span<const LongName> names) : names_(names), drafts_(names.size()) {}

  std::vector<std::string> run() {
    std::vector<u32> changed(names_.size());
    std::iota(changed.begin(), changed.end(), 0);
    holders_.reserve(names_.size());
    for (int round = 0; !changed.empty(); ++round) {
      parallel_for(changed.size(), [&](size_t index) { redraft(changed[index]); });
      const std::vector<Group> groups = take_clashes(changed);
      changed.clear();
      for (const Group& group : groups) {
        if (round >= kMostRounds || !restore_difference(group)) {
          for (const u32 name : group) drafts_[name].whole = true;
        }
        changed.insert(changed.end(), group.begin(), group.end());
      }
    }
    std::vector<std::string> texts;
    texts.reserve(drafts_.size());
    for (Draft& draft : drafts_) texts.push_back(std::move(draft.form.text));
    return texts;
  }

 private:
  using Group = std::vector<u32>;
  struct Draft {
    Abbreviation form;
    std::vector<u32> restored;
    bool whole = false;
  };

  void redraft(u32 name) {
    Draft& draft = drafts_[name];
    const bool brief = !draft.whole && !names_[name].brief.empty();
    draft.form = abbreviate(brief ? names_[name].brief : names_[name].text,
                            draft.whole ? NameSyntax::Other : names_[name].syntax, draft.restored);
  }

  // Enters the names under their texts, and takes out again all those that share one.
  std::vector<Group> take_clashes(std::span<const u32> changed) {
    std::vector<Group> groups;
    absl::flat_hash_map<u32, size_t> group_of_holder;
    for (const u32 name : changed) {
      const auto [holder, alone] = holders_.try_emplace(drafts_[name].form.text, name);
      if (alone) continue;
      const auto [group, added] = group_of_holder.try_emplace(holder->second, groups.size());
      if (added) groups.push_back({holder->second});
      groups[group->second].push_back(name);
    }
    for (const Group& group : groups) holders_.erase(drafts_[group[0]].form.text);
    return groups;
  }

  bool restore_difference(const Group& group) {
    using Omission = Abbreviation::Omission;
    const auto place_of = [](const Omission& part) { return std::tuple(part.minor, part.position, part.ordinal); };
    struct Agreement {
      u64 content_hash;
      size_t names = 0;
    };
    std::map<std::tuple<bool, u32, u32>, Agreement> places;
    for (const u32 name : group) {
      for (const Omission& part : drafts_[name].form.omissions) {
        Agreement& agreement = places.try_emplace(place_of(part), Agreement{part.content_hash}).first->second;
        agreement.names += agreement.content_hash == part.content_hash ? 1 : 0;
      }
    }
    const auto first =
        std::ranges::find_if(places, [&](const auto& place) { return place.second.names < group.size(); });
    if (first == places.end()) return false;
    for (const u32 name : group) {
      for (const Omission& part : drafts_[name].form.omissions) {
        if (place_of(part) == first->first) drafts_[name].restored.push_back(part.id);
      }
    }
    return true;
  }

  std::span<const LongName> names_;
  std::vector<Draft> drafts_;
  absl::flat_hash_map<std::string_view, u32> holders_;
};

}  // namespace

std::vector<std::string> shorten_names(std::span<const LongName> names) { return Shortener(names).run(); }

}  // namespace prof
