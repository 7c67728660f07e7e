// The names that a recorder stores as it goes, so that a recording that is never finished has them.
//
// They are of functions only, without lines or inlined code. Each is stored once with its extent, which names every
// later sample in it. So no debug data is read, and a program in a steady state costs nothing more.
#pragma once

#include <unordered_set>

#include "binaries/sampled_places.h"
#include "perfdata/attachment.h"

namespace prof {

// The generated code that a recording has stored so far.
class StoredJitCode {
 public:
  // The part of `code` that a reader does not have, without lines or notices. It counts as stored from now on.
  JitCode take_new(JitCode&& code);

 private:
  std::unordered_set<u64> hashes_;
};

class EarlyNames {
 public:
  using ReadGenerated = std::function<JitCode(const JitAddresses&)>;

  // `places` must outlive it, and be listing its new places.
  EarlyNames(SampledPlaces& places, SymbolOptions options, RecordedMachine machine, ReadGenerated read_generated);

  // What is new since the last time, if it is time again.
  std::vector<Attachment> take_due();

 private:
  void add_functions(SampledPlaces::InImage places, std::vector<Attachment>& out);
  void add_generated_code(std::vector<Attachment>& out);

  SampledPlaces& places_;
  SymbolOptions options_;
  const RecordedMachine machine_;
  const ReadGenerated read_generated_;
  u64 due_ns_;
  std::optional<Symbolizer> symbolizer_;
  std::map<std::string, std::map<u64, u64>> extents_;  // the ends of stored functions, by image and start
  StoredJitCode generated_;
};

}  // namespace prof
