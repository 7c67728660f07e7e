// What a reader must know before trusting a Profile's figures: a plain value, for every view to show.
#pragma once

#include "analysis/profile.h"

namespace prof {

struct Shortfall {
  // For scripts: "loss", "cut_stacks", "unnamed_samples", "unnamed_callers", "kernel_hidden", "trace_error" or
  // "too_few_samples".
  std::string_view kind;
  Notice notice;
  // These are for cut stacks and missing names.
  std::string_view cause;  // such as "copy_too_short" or "stripped"
  std::string binary;      // the one with the most of its samples; raw bytes
  u64 samples = 0;
};

// Every count is of samples.
struct Quality {
  u64 kept = 0;  // in the whole recording
  u64 lost = 0;
  u64 chosen = 0;  // in the Profile, which the rest describes

  u64 with_stacks = 0;  // of events that have call chains
  u64 whole = 0;
  u64 cut = 0;              // the others stop in code without a name, which may be a root
  bool plain_walk = false;  // some are the kernel's, which passes over the caller of a function without a frame
  u64 named = 0;            // by the sampled address
  u64 unnamed_callers = 0;  // with at least one, apart from the code that starts threads
  bool has_user = false;    // whether an event was allowed to sample there
  bool has_kernel = false;
  bool kernel_hidden = false;   // against the recorder's will
  bool clock_fallback = false;  // cpu-clock stands in for cycles

  // In percentage points, at 95% confidence, for the event with the fewest samples. Empty when nothing is estimated.
  std::optional<double> margin;
  bool too_few_samples = false;
  bool counts_instructions = false;  // each is a sample
  bool broken_trace = false;

  std::vector<Shortfall> shortfalls;
  std::vector<Notice> warnings;  // the recorder's and the reader's, without those that the above covers
};

// Comes before limit_stack_depth(), whose cuts are no fault of the recording.
Quality assess_quality(const Profile& profile, u64 kept_samples);
// The part of that which sets the margin, and says if the samples are too few.
void judge_sample_counts(Quality& quality, std::span<const Profile::Event> events);

// "998 samples (margin 3.1 points), none lost; 100% whole stacks; 100% named; user and kernel time"
std::string summarize(const Quality& quality);

}  // namespace prof
