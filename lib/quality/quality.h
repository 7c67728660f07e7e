// What a reader must know before trusting a Profile's figures: a plain value, for every view to show.
#pragma once

#include <map>

#include "profile/profile.h"

namespace prof {

struct Shortfall {
  // For scripts: "loss", "cut_stacks", "unnamed_samples", "unnamed_callers", "missing_frames", "kernel_hidden",
  // "trace_error" or "too_few_samples".
  std::string_view kind;
  Notice notice;
  // These are for cut stacks, missing names and missing frames.
  std::string_view cause;  // such as "copy_too_short" or "stripped"
  std::string binary;      // the one with the most of its samples; raw bytes
  u64 samples = 0;
  std::string event;  // the name of the one that it is about; empty if it is about all
};

// What became of one event's periods.
struct EventQuality {
  u64 all = 0;
  u64 named = 0;        // by the sampled address
  u64 with_stacks = 0;  // all of an event that has call chains; the next four are parts of it
  u64 whole = 0;
  u64 cut = 0;
  u64 stackless = 0;        // wall time that no sample explains; other stacks stop in unnamed code, which may be a root
  u64 unnamed_callers = 0;  // with at least one, apart from the code that starts threads
  double squared_periods = 0;
  double samples_per_period = 0;  // makes unlike events' periods fit to be added

  EventQuality& operator+=(const EventQuality& other);
};

struct Quality {
  u64 kept = 0;  // samples in the whole recording
  u64 lost = 0;
  u64 chosen = 0;  // in the Profile, which the rest describes; in wall time each wait counts as one

  std::vector<EventQuality> events;
  // One figure of all the events, as so many samples of average weight.
  double sum(u64 EventQuality::*figure) const;
  // Three of those sums, rounded.
  u64 with_stacks = 0;
  u64 cut = 0;
  u64 named = 0;

  // The samples that lack a language's frames.
  using Gap = std::pair<Language, GapCause>;
  std::map<Gap, u64> gaps;

  bool wall = false;
  bool plain_walk = false;  // some stacks are the kernel's, which pass over the caller of a function without a frame
  bool has_user = false;    // whether an event was allowed to sample there
  bool has_kernel = false;
  bool kernel_hidden = false;   // against the recorder's will
  bool clock_fallback = false;  // cpu-clock stands in for cycles

  // In percentage points, at 95% confidence, for the event whose samples tell least. Empty when nothing is estimated.
  std::optional<double> margin;
  bool too_few_samples = false;
  bool counts_instructions = false;  // each is a sample
  bool broken_trace = false;

  std::vector<Shortfall> shortfalls;
  std::vector<Notice> warnings;  // the recorder's and the reader's, without those that the above covers
};

// Comes before limit_stack_depth(), whose cuts are no fault of the recording.
Quality assess_quality(const Profile& profile, u64 kept_samples);
// Its last step, once `quality.events` are summed: weighs them, sets the margin, and says if the samples are too few.
void judge_events(Quality& quality, std::span<const Profile::Event> events);

// "998 samples (margin 3.1 points), none lost; 100% whole stacks; 100% named; user and kernel time"
std::string summarize(const Quality& quality);

}  // namespace prof
