#include "agent/function_cache.h"

#include "base/units.h"

namespace prof {
namespace {

// For a program that is run again and again.
constexpr u64 kUnusedImageNs = 150 * kNsPerSecond;
constexpr u64 kUnusedFunctionNs = 900 * kNsPerSecond;
// A large symbol table takes tens of milliseconds to search, and a large program keeps showing new functions. Its file
// rests this many times as long, though for less than the tracker keeps the names of a closed one.
constexpr u64 kFileRestFactor = 1000;
constexpr u64 kLongestFileRestNs = 15 * kNsPerSecond;

}  // namespace

FunctionCache::Entry* FunctionCache::Known::find(u64 offset) {
  if (const auto exact = by_offset.find(offset); exact != by_offset.end()) return &exact->second;
  const auto after = by_start.upper_bound(offset);
  if (after == by_start.begin()) return nullptr;
  auto& [start, entry] = *std::prev(after);
  return entry.function && offset - start < entry.function->size ? &entry : nullptr;
}

void FunctionCache::Known::add(std::span<const u64> offsets, const ImageNames& names) {
  if (names.problem != NameProblem::None && !costs_only_detail(names.problem)) problem = names.problem;
  if (source.empty() || !names.functions.empty()) source = names.source;
  if (names.functions.size() > traits_basis) {
    traits_basis = names.functions.size();
    build = names.build;
  }
  // The file may yet be found, through another process.
  if (names.problem == NameProblem::FileMissing || names.problem == NameProblem::FileDiffers) {
    if (names.frames.empty()) return;
  }
  for (size_t index = 0; index < offsets.size(); ++index) {
    Entry entry{.used_ns = used_ns};
    if (const auto frames = names.frames_of(index); !frames.empty()) {
      entry.function = names.functions[frames.back().function];
      by_start[entry.function->start] = entry;
    }
    const Entry* const found = find(offsets[index]);
    if (found == nullptr || !found->function || !entry.function || found->function->start != entry.function->start)
      by_offset[offsets[index]] = std::move(entry);
  }
}

FunctionCache::FunctionCache(const Tracker& tracker) : tracker_(tracker), options_(tracker.held_files_only()) {
  options_.inlines = options_.lines = false;
  read_kernel_symbols();
}

void FunctionCache::read_kernel_symbols() {
  options_.kernel_listing = std::make_shared<KernelListing>(options_);
  symbolizer_.emplace(options_, tracker_.machine());
}

bool FunctionCache::learn(const Image& image, std::span<const u64> offsets, bool urgent) {
  const auto [at, is_new] = images_.try_emplace(identity_of(image));
  Known& known = at->second;
  known.used_ns = monotonic_ns();
  std::vector<u64> missing;
  for (const u64 offset : offsets) {
    if (Entry* const entry = known.find(offset)) {
      entry->used_ns = known.used_ns;
    } else {
      missing.push_back(offset);
    }
  }
  if (missing.empty()) return true;
  if (!urgent && known.used_ns < known.rests_until_ns) return false;
  const u64 before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  ImageNames names = tracker_.name(image, missing, *symbolizer_);
  // It may have been loaded since the kernel's symbols were read.
  if (is_new && image.kind == Image::Kind::Module && names.functions.empty()) {
    read_kernel_symbols();
    names = symbolizer_->name(image, missing);
  }
  known.add(missing, names);
  const u64 spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
  if (image.kind == Image::Kind::File)
    known.rests_until_ns = known.used_ns + std::min(spent_ns * kFileRestFactor, kLongestFileRestNs);
  return true;
}

ImageNames FunctionCache::recall(const Image& image, std::span<const u64> offsets) {
  Known& known = images_[identity_of(image)];
  ImageNames names{.first_frame = {0},
                   .from_debug_data = image.kind == Image::Kind::Source,
                   .source = known.source,
                   .build = known.build};
  std::unordered_map<const Entry*, u32> numbers;
  for (const u64 offset : offsets) {
    const Entry* const entry = known.find(offset);
    const bool is_named = entry != nullptr && entry->function;
    if (is_named) {
      const auto [number, added] = numbers.try_emplace(entry, names.functions.size());
      if (added) names.functions.push_back(*entry->function);
      names.frames.push_back({number->second});
    }
    if (!is_named || entry->function->labelled) names.problem = known.problem;
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  return names;
}

void FunctionCache::forget_unused() {
  const u64 now_ns = monotonic_ns();
  std::erase_if(images_, [&](const auto& image) { return now_ns - image.second.used_ns > kUnusedImageNs; });
  for (auto& [identity, known] : images_) {
    // What is cheap to learn again goes sooner: a language may make new functions without end.
    const u64 kept_ns = known.rests_until_ns == 0 ? kUnusedImageNs : kUnusedFunctionNs;
    const auto is_unused = [&](const auto& placed) { return now_ns - placed.second.used_ns > kept_ns; };
    std::erase_if(known.by_start, is_unused);
    std::erase_if(known.by_offset, is_unused);
  }
}

}  // namespace prof
