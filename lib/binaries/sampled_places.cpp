#include "binaries/sampled_places.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "binaries/gathered_names.h"

namespace prof {
namespace {

// One image's names, from several readings of its file.
class KeptNames {
 public:
  std::vector<u64> missing(std::span<const u64> offsets) const { return all_.missing(offsets); }

  // What has no name is left missing, as the file may be had again.
  void add(std::span<const u64> offsets, ImageNames names) {
    if (problem_ == NameProblem::None || (costs_only_detail(problem_) && names.problem != NameProblem::None))
      problem_ = names.problem;
    if (source_.empty()) source_ = names.source;
    from_debug_data_ |= names.from_debug_data;
    if (names.functions.size() > traits_basis_) {
      traits_basis_ = names.functions.size();
      build_ = names.build;
    }
    if (!names.frames.empty() || names.problem == NameProblem::Stripped) all_.add(offsets, std::move(names));
  }

  ImageNames select(std::span<const u64> offsets) const {
    ImageNames names = all_.select(offsets);
    names.from_debug_data = from_debug_data_;
    names.source = source_;
    names.build = build_;
    const bool all_named = std::ranges::adjacent_find(names.first_frame) == names.first_frame.end();
    if (!all_named || problem_ == NameProblem::Stripped || costs_only_detail(problem_)) names.problem = problem_;
    return names;
  }

 private:
  GatheredNames all_;
  NameProblem problem_ = NameProblem::None;
  bool from_debug_data_ = false;
  std::string source_;
  BuildTraits build_;
  size_t traits_basis_ = 0;  // how many functions `build_` was judged by
};

}  // namespace

struct SampledPlaces::State {
  struct Entry {
    Image image;  // a copy, as the model may drop it first
    absl::flat_hash_map<u64, u64> noted_ns;

    std::vector<u64> offsets() const {
      std::vector<u64> all;
      all.reserve(noted_ns.size());
      for (const auto& [offset, time_ns] : noted_ns) all.push_back(offset);
      return all;
    }
  };

  std::mutex places_mutex;  // the lanes take it, so nothing is sorted or named under it
  std::map<ImageId, Entry> entries;
  std::optional<std::map<ImageId, std::vector<u64>>> fresh;

  std::mutex names_mutex;
  std::map<std::string, KeptNames> kept;  // by identity

  std::map<ImageId, InImage> places_in(const std::function<bool(const Image&)>& chosen) {
    std::map<ImageId, InImage> found;
    {
      const std::lock_guard lock(places_mutex);
      for (const auto& [id, entry] : entries) {
        if (chosen(entry.image)) found[id] = {entry.image, entry.offsets()};
      }
    }
    for (auto& [id, places] : found) std::ranges::sort(places.offsets);
    return found;
  }

  std::vector<u64> missing(const Image& image, std::span<const u64> offsets) {
    const std::lock_guard lock(names_mutex);
    const auto names = kept.find(identity_of(image));
    return names == kept.end() ? std::vector(offsets.begin(), offsets.end()) : names->second.missing(offsets);
  }
};

SampledPlaces::SampledPlaces() : state_(std::make_unique<State>()) {}

SampledPlaces::~SampledPlaces() = default;

void SampledPlaces::note(const ImageTable& images, std::span<const Place> places, u64 time_ns) {
  if (places.empty()) return;
  const std::lock_guard lock(state_->places_mutex);
  for (const Place& place : places) {
    const auto [entry, is_new] = state_->entries.try_emplace(place.image);
    if (is_new) entry->second.image = images[place.image];
    const bool added = entry->second.noted_ns.insert_or_assign(place.offset, time_ns).second;
    if (added && state_->fresh) (*state_->fresh)[place.image].push_back(place.offset);
  }
}

void SampledPlaces::forget_before(u64 time_ns, std::span<const Image* const> wanted) {
  std::set<std::string> identities;
  for (const Image* image : wanted) identities.insert(identity_of(*image));
  const std::scoped_lock lock(state_->places_mutex, state_->names_mutex);
  for (auto& [id, entry] : state_->entries) {
    absl::erase_if(entry.noted_ns, [&](const auto& place) { return place.second + 2 * kPlaceRenewalNs < time_ns; });
    if (!entry.noted_ns.empty()) identities.insert(identity_of(entry.image));
  }
  std::erase_if(state_->entries, [](const auto& numbered) { return numbered.second.noted_ns.empty(); });
  std::erase_if(state_->kept, [&](const auto& names) { return !identities.contains(names.first); });
}

UsedPlaces SampledPlaces::all() const {
  UsedPlaces used;
  for (auto& [id, places] : state_->places_in([](const Image&) { return true; })) used[id] = std::move(places.offsets);
  return used;
}

JitAddresses SampledPlaces::in_generated_code() const {
  JitAddresses sampled;
  for (auto& [id, places] : state_->places_in(&Image::is_jit)) sampled[places.image.pid] = std::move(places.offsets);
  return sampled;
}

void SampledPlaces::list_new_places() {
  const std::lock_guard lock(state_->places_mutex);
  state_->fresh.emplace();
}

std::vector<SampledPlaces::InImage> SampledPlaces::take_new_places() {
  std::vector<InImage> found;
  {
    const std::lock_guard lock(state_->places_mutex);
    if (!state_->fresh) return found;
    for (auto& [id, offsets] : std::exchange(*state_->fresh, {})) {
      const auto entry = state_->entries.find(id);
      if (entry != state_->entries.end()) found.push_back({entry->second.image, std::move(offsets)});
    }
  }
  for (InImage& places : found) std::ranges::sort(places.offsets);
  return found;
}

void SampledPlaces::name_for_good(const std::function<bool(const Image&)>& chosen, const Symbolizer& symbolizer) {
  for (const auto& [id, places] : state_->places_in(chosen)) {
    const std::vector<u64> missing = state_->missing(places.image, places.offsets);
    if (missing.empty()) continue;
    ImageNames names = symbolizer.name(places.image, missing);
    const std::lock_guard lock(state_->names_mutex);
    state_->kept[identity_of(places.image)].add(missing, std::move(names));
  }
}

std::optional<ImageNames> SampledPlaces::recall(const Image& image, std::span<const u64> offsets) const {
  const std::lock_guard lock(state_->names_mutex);
  const auto kept = state_->kept.find(identity_of(image));
  if (kept == state_->kept.end() || !kept->second.missing(offsets).empty()) return std::nullopt;
  return kept->second.select(offsets);
}

ImageNames SampledPlaces::name(const Image& image, std::span<const u64> offsets, const Symbolizer& symbolizer) const {
  const std::vector<u64> missing = state_->missing(image, offsets);
  ImageNames names = symbolizer.name(image, missing);
  // Looked up again, as the file may have been named and closed meanwhile.
  std::unique_lock lock(state_->names_mutex);
  const auto kept = state_->kept.find(identity_of(image));
  if (kept == state_->kept.end()) {
    lock.unlock();
    return missing.size() == offsets.size() ? names : symbolizer.name(image, offsets);
  }
  if (missing.empty()) return kept->second.select(offsets);
  KeptNames both = kept->second;
  lock.unlock();
  both.add(missing, std::move(names));
  return both.select(offsets);
}

}  // namespace prof
