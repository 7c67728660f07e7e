#include "live/name_cache.h"

#include "base/units.h"
#include "binaries/gathered_names.h"
#include "jit/jit_names.h"
#include "profile/name_locations.h"

namespace prof {
namespace {

// For a program that is run again and again. Generated code goes with its last sample.
constexpr u64 kIdleImageNs = 30 * kNsPerSecond;
// Of one image, beyond those in use.
constexpr size_t kMostIdleAddresses = 100'000;

// The file may yet be found, through another process.
bool may_pass(NameProblem problem) {
  return problem == NameProblem::FileMissing || problem == NameProblem::FileDiffers;
}

}  // namespace

// The names so far in one image.
class NameCache::Known {
 public:
  std::vector<u64> missing(std::span<const u64> offsets) const { return all_.missing(offsets); }

  void learn(std::span<const u64> offsets, ImageNames names) {
    if (names.problem != NameProblem::None || may_pass(problem_) || problem_ == NameProblem::NoJitMap)
      problem_ = names.problem;
    if (may_pass(names.problem)) return;
    build_ = names.build;
    all_.add(offsets, std::move(names));
    learnt_ += offsets.size();
  }

  ImageNames recall(std::span<const u64> offsets) {
    ImageNames names = all_.select(offsets);
    names.problem = problem_;
    names.build = build_;
    if (learnt_ > 2 * offsets.size() + kMostIdleAddresses) {
      *this = {};
      learn(offsets, names);
    }
    return names;
  }

  u64 keep_until_ns = 0;

 private:
  GatheredNames all_;
  BuildTraits build_;
  NameProblem problem_ = NameProblem::None;
  size_t learnt_ = 0;
};

NameCache::NameCache(Tracker& tracker, RecordedMachine machine, SymbolOptions options)
    : tracker_(tracker), machine_(std::move(machine)), options_(std::move(options)) {}

NameCache::~NameCache() = default;

NameCache::Known& NameCache::known_of(const Image& image) {
  std::unique_ptr<Known>& known = images_[identity_of(image)];
  if (!known) known = std::make_unique<Known>();
  return *known;
}

void NameCache::learn_generated_code(std::span<const LaneSlice> slices) {
  JitAddresses sampled;
  std::map<u32, const Image*> images;
  for (const LaneSlice& slice : slices) {
    for (const Profile::Location& location : slice.counts.locations) {
      const Image& image = slice.counts.images[location.image].image;
      if (!image.is_jit()) continue;
      sampled[image.pid].push_back(location.offset);
      images[image.pid] = &image;
    }
  }
  notices_.clear();
  if (sampled.empty()) return;
  for (auto& [pid, addresses] : sampled) {
    std::ranges::sort(addresses);
    addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  }
  JitCode code = tracker_.generated_code(sampled);
  notices_ = std::move(code.notices);
  // The samples have been summed, so times cannot tell apart the functions that had one address.
  const JitNames names(std::move(code), false);
  for (const auto& [pid, addresses] : sampled)
    known_of(*images[pid]).learn(addresses, names.name(pid, addresses, options_.lines));
}

void NameCache::follow_modules(std::span<const Image> images) {
  const auto is_listed = [&](const Image& image) {
    return image.kind != Image::Kind::Module || listed_modules_.contains(identity_of(image));
  };
  if (symbolizer_ && std::ranges::all_of(images, is_listed)) return;
  symbolizer_.emplace(options_, machine_);
  listed_modules_.clear();
  for (const Image& image : images) {
    if (image.kind == Image::Kind::Module) listed_modules_.insert(identity_of(image));
  }
  const Tracker::View model(tracker_);
  std::unordered_set<ImageId> loaded;
  model->at(0, 0, ~u64{0} - 1).kernel->space.add_images_to(loaded);
  for (const ImageId id : loaded) listed_modules_.insert(identity_of(model->images()[id]));
}

void NameCache::name(Profile& profile, std::span<const Image> images) {
  follow_modules(images);
  std::vector<Known*> known;
  for (const Image& image : images) known.push_back(&known_of(image));
  name_locations(
      profile, [&](ImageId id) -> const Image& { return images[id]; },
      [&](const Image& image, std::span<const u64> offsets) {
        Known& names = *known[static_cast<size_t>(&image - images.data())];
        const std::vector<u64> missing = names.missing(offsets);
        if (missing.empty()) return names.recall(offsets);
        ImageNames found = symbolizer_->name(image, missing);
        // Its file may have been named and closed since the last refresh.
        if (found.problem != NameProblem::None) found = tracker_.recall(image, missing, options_).value_or(found);
        names.learn(missing, std::move(found));
        return names.recall(offsets);
      });
  const u64 now_ns = monotonic_ns();
  for (size_t id = 0; id < images.size(); ++id)
    known[id]->keep_until_ns = now_ns + (images[id].is_jit() ? 0 : kIdleImageNs);
  std::erase_if(images_, [&](const auto& image) { return image.second->keep_until_ns < now_ns; });
}

}  // namespace prof
