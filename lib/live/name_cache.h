// Names addresses for one refresh after another. A file is opened only for addresses that are new, and kallsyms is
// read once, and again only for a module that has been loaded since.
#pragma once

#include "live/slice_counter.h"
#include "pipeline/tracker.h"

namespace prof {

class NameCache {
 public:
  NameCache(Tracker& tracker, RecordedMachine machine, SymbolOptions options);
  ~NameCache();

  // Give it each slice as it arrives. A runtime re-uses addresses, so generated code is named afresh for each.
  void learn_generated_code(std::span<const LaneSlice> slices);
  // As name_locations, where the locations' images are ids in `images`. Forgets what has long been unused.
  void name(Profile& profile, std::span<const Image> images);

  // Of the files of generated code that the last slices needed.
  const std::vector<Notice>& notices() const { return notices_; }

 private:
  class Known;
  Known& known_of(const Image& image);
  void follow_modules(std::span<const Image> images);

  Tracker& tracker_;
  const RecordedMachine machine_;
  const SymbolOptions options_;
  std::optional<Symbolizer> symbolizer_;
  std::unordered_set<std::string> listed_modules_;                  // those that the symbolizer's kallsyms has
  std::unordered_map<std::string, std::unique_ptr<Known>> images_;  // by identity
  std::vector<Notice> notices_;
};

}  // namespace prof
