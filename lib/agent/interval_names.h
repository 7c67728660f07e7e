// The names that one interval's samples need, and no others.
#pragma once

#include <set>

#include "agent/function_cache.h"
#include "binaries/early_names.h"

namespace prof {

class IntervalNames {
 public:
  // The arguments must outlive it.
  IntervalNames(Tracker& tracker, FunctionCache& functions) : tracker_(tracker), functions_(functions) {}

  // Gives what an unfinished file needs to name these places too.
  std::vector<Attachment> add(std::span<const SampledPlaces::InImage> places);
  // What a finished file has instead.
  std::vector<Attachment> all();
  bool has_module(std::string_view path) const;

 private:
  struct Used {
    Image image;
    std::set<u64> offsets;
    std::set<u64> waiting;        // of those, for their functions to be stored
    std::set<u64> stored_starts;  // of functions
  };

  void add_functions(Used& used, std::vector<Attachment>& out);
  void add_generated_code(const JitAddresses& sampled, std::vector<Attachment>& out);

  Tracker& tracker_;
  FunctionCache& functions_;
  std::map<std::string, Used> images_;  // by identity
  StoredJitCode stored_code_;
  std::optional<JitCode> code_;
};

}  // namespace prof
