// What it takes to make sense of a recording's samples: its processes over time, its files, and its names.
#pragma once

#include <future>

#include "samples/jit_recording.h"
#include "samples/sample_reader.h"
#include "symbols/stored_names.h"

namespace prof {

// Several threads may use one at once, except to find JIT names. `recording` must outlive it.
class ReadingContext {
 public:
  ReadingContext(const Recording& recording, SymbolOptions options);
  ReadingContext(const ReadingContext&) = delete;
  ReadingContext& operator=(const ReadingContext&) = delete;

  const Recording& recording() const { return recording_; }
  const ProcessModel& model() const { return model_; }
  const Symbolizer& symbolizer() const { return symbolizer_; }
  // Valid until JIT names are found.
  SampleSource source(RuntimesOwnFrames own_frames) const {
    return {recording_.metadata(), recording_.events(),  model_,    &deferred_,
            &counter_history_,     unwind_tables_.get(), own_frames};
  }

  // For a recording that stores none, only its samples say which of a JIT's entries matter. True when those replaced
  // each other: the model is then a new one, and the samples must be read again.
  bool find_jit_names(std::span<const Profile::Location> sampled);
  std::vector<Notice> notices() const;

  // As Symbolizer::name.
  ImageNames name(const Image& image, std::span<const u64> offsets) const;

 private:
  std::future<void> read_kernel_listing_ahead();
  ProcessModel replay() const;
  void open_unwind_tables();

  const Recording& recording_;
  SymbolOptions options_;
  const std::future<void> reading_kernel_listing_ = read_kernel_listing_ahead();
  const DeferredChains deferred_{recording_};
  const CounterHistory counter_history_ = read_backward_counters(recording_);
  std::optional<JitNames> jit_;
  ProcessModel model_;
  const RecordedMachine machine_;
  const Symbolizer symbolizer_;
  const RecordedNames names_;
  std::unique_ptr<UnwindTables> unwind_tables_;  // null for an architecture that prof cannot unwind
};

}  // namespace prof
