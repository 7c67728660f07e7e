// Which function each thread was in, and its callers, over time, as a trace that the Perfetto UI opens.
#pragma once

#include "base/sink.h"
#include "export/perfetto_writer.h"
#include "profile/filter.h"
#include "samples/load_options.h"

namespace prof {

class FunctionTimeline {
 public:
  // Reads the recording once, for its names: its Intel PT trace or its wall time if it has one, and otherwise its
  // samples. It must outlive the timeline. Except for wall time, the filter may only choose threads.
  static Result<FunctionTimeline> prepare(const Recording& recording, LoadOptions options, const Filter& filter);
  FunctionTimeline(FunctionTimeline&& other) noexcept;
  ~FunctionTimeline();

  // Whether nothing is within the times and CPUs that were asked for.
  bool empty() const;
  // `out` is the writer's. It stops early, without an error, once that has failed.
  Status write(PerfettoWriter& writer, const Sink& out);

  // A report's warnings, and filters that matched nothing.
  const std::vector<Notice>& notices() const;
  const std::vector<Notice>& damage() const;

 private:
  class State;
  explicit FunctionTimeline(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
