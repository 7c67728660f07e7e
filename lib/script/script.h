// A recording's samples as text, one after another in time order, in the form that `perf script` prints.
#pragma once

#include "base/sink.h"
#include "script/sample_index.h"

namespace prof {

class Script {
 public:
  // Reads the recording once, for its names. It must outlive the Script.
  static Result<Script> prepare(const Recording& recording, ScriptOptions options);

  // Reads it again and prints, on every core. It stops early, without an error, once `out` has failed.
  // `origin_ns` is what relative times count from. It starts as 0, and is carried from one file to the next.
  Status write(Sink& out, u64& origin_ns) const;

  // Whether any sample is within the times and CPUs that were asked for.
  bool has_samples() const { return index_.samples() != 0; }
  // A report's warnings, filters that matched nothing, and whatever else makes the text say less than it seems to.
  std::vector<Notice> notices() const;
  const std::vector<Notice>& damage() const { return index_.profile().damage; }

 private:
  Script() = default;
  bool prints(ScriptField field) const;

  ScriptOptions options_;
  std::vector<EventLayout> layouts_;
  std::unique_ptr<ReadingContext> context_;
  SampleIndex index_;
};

}  // namespace prof
