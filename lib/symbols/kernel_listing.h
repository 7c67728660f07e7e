// A kallsyms file and the loaded modules, read once. The kernel takes tens of milliseconds to print its own, so a
// reader may have that done while it is busy with the samples.
#pragma once

#include <mutex>

#include "base/result.h"
#include "host/kernel_layout.h"
#include "symbols/kallsyms.h"
#include "symbols/symbolizer.h"

namespace prof {

// Several threads may use one at once.
class KernelListing {
 public:
  struct Contents {
    Kallsyms symbols{{}};
    std::vector<KernelModule> modules;
    NameProblem problem = NameProblem::None;
  };

  // Of `options.kallsyms`, or else of the running kernel.
  explicit KernelListing(const SymbolOptions& options);

  const std::string& path() const { return path_; }
  const Contents& read() const;
  // Reads it, and puts any problem into words.
  Status check() const;

 private:
  const Roots roots_;
  const bool given_;
  const std::string path_;
  mutable std::once_flag read_once_;
  mutable Contents contents_;
  mutable Status status_;
};

}  // namespace prof
