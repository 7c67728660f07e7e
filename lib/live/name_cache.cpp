#include "live/name_cache.h"

#include <absl/container/flat_hash_map.h>

#include "base/units.h"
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
  std::vector<u64> missing(std::span<const u64> offsets) const {
    std::vector<u64> found;
    std::ranges::copy_if(offsets, std::back_inserter(found), [&](u64 offset) { return !runs_.contains(offset); });
    return found;
  }

  void learn(std::span<const u64> offsets, ImageNames names) {
    if (names.problem != NameProblem::None || may_pass(problem_) || problem_ == NameProblem::NoJitMap)
      problem_ = names.problem;
    if (may_pass(names.problem)) return;
    all_.build = names.build;
    std::vector<u32> functions;
    for (ImageNames::Function& function : names.functions) {
      const auto [id, added] = function_ids_.try_emplace({function.name, function.start}, all_.functions.size());
      if (added) all_.functions.push_back(std::move(function));
      functions.push_back(id->second);
    }
    std::vector<u32> files;
    for (std::string& file : names.files) {
      const auto [id, added] = file_ids_.try_emplace(file, all_.files.size());
      if (added) all_.files.push_back(std::move(file));
      files.push_back(id->second);
    }
    names.first_frame.resize(offsets.size() + 1, static_cast<u32>(names.frames.size()));
    for (size_t index = 0; index < offsets.size(); ++index) {
      const size_t first = all_.frames.size();
      for (u32 at = names.first_frame[index]; at < names.first_frame[index + 1]; ++at) {
        const ImageNames::Frame& frame = names.frames[at];
        all_.frames.push_back({functions[frame.function], frame.line == 0 ? 0 : files[frame.file], frame.line});
      }
      // A process that has gone may have taken its map along.
      if (all_.frames.size() > first || !runs_.contains(offsets[index]))
        runs_[offsets[index]] = {first, all_.frames.size()};
    }
    learnt_ += offsets.size();
  }

  ImageNames recall(std::span<const u64> offsets) {
    ImageNames names{.first_frame = {0}, .problem = problem_, .build = all_.build};
    absl::flat_hash_map<u32, u32> functions;
    absl::flat_hash_map<u32, u32> files;
    const auto copy = [](auto& ids, u32 id, const auto& from, auto& to) {
      const auto [own, added] = ids.try_emplace(id, to.size());
      if (added) to.push_back(from[id]);
      return own->second;
    };
    for (const u64 offset : offsets) {
      if (const auto run = runs_.find(offset); run != runs_.end()) {
        for (size_t at = run->second.first; at < run->second.second; ++at) {
          const ImageNames::Frame& frame = all_.frames[at];
          names.frames.push_back({copy(functions, frame.function, all_.functions, names.functions),
                                  frame.line == 0 ? 0 : copy(files, frame.file, all_.files, names.files), frame.line});
        }
      }
      names.first_frame.push_back(static_cast<u32>(names.frames.size()));
    }
    if (learnt_ > 2 * offsets.size() + kMostIdleAddresses) {
      *this = {};
      learn(offsets, names);
    }
    return names;
  }

  u64 keep_until_ns = 0;

 private:
  ImageNames all_;
  absl::flat_hash_map<u64, std::pair<size_t, size_t>> runs_;  // of frames, by offset
  absl::flat_hash_map<std::pair<std::string, u64>, u32> function_ids_;
  absl::flat_hash_map<std::string, u32> file_ids_;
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
