// The functions that samples have been in lately. Each is kept with its extent, so a file is read only when a sample
// falls in a new one, and no debug data is read at all.
#pragma once

#include <map>

#include "pipeline/tracker.h"
#include "symbols/kernel_listing.h"

namespace prof {

// One thread at a time uses it.
class FunctionCache {
 public:
  // `tracker` must outlive it.
  explicit FunctionCache(const Tracker& tracker);

  // Valid until the next call of learn().
  const Kallsyms& kernel_symbols() const { return options_.kernel_listing->read().symbols; }

  // Call it while the tracker still has the image's file, or its names. `offsets` ascend. Unless it is `urgent`, a
  // file that is slow to read is not read again for some seconds. False if that has left some of them unknown.
  bool learn(const Image& image, std::span<const u64> offsets, bool urgent);
  // Of offsets that have been learnt since the last forget_unused().
  ImageNames recall(const Image& image, std::span<const u64> offsets);
  void forget_unused();

 private:
  struct Entry {
    std::optional<ImageNames::Function> function;
    u64 used_ns = 0;
  };
  struct Known {
    std::map<u64, Entry> by_start;
    std::map<u64, Entry> by_offset;  // those in no function's extent
    NameProblem problem = NameProblem::None;
    std::string source;
    BuildTraits build;
    size_t traits_basis = 0;  // how many functions `build` was judged by
    u64 used_ns = 0;
    u64 rests_until_ns = 0;

    Entry* find(u64 offset);
    void add(std::span<const u64> offsets, const ImageNames& names);
  };

  void read_kernel_symbols();

  const Tracker& tracker_;
  SymbolOptions options_;
  std::optional<Symbolizer> symbolizer_;
  std::unordered_map<std::string, Known> images_;  // by identity
};

}  // namespace prof
