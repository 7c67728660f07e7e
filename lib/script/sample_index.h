// The first pass of `script`: it counts the samples as a report does, names every address that will be printed, settles
// the filters, and learns how far out of order the records are. What it keeps follows the number of distinct addresses.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "samples/scan.h"
#include "script/script_options.h"
#include "trace/trace_profile.h"

namespace prof {

// 0 for a record that has no place in time, and is printed as soon as it is met.
u64 sorting_time(const EventTable& events, Record record);

// Whether a record is a sample, or another that the options ask for.
bool is_printed(const ScriptOptions& options, Record record);

// Several threads may use one at once.
class SampleIndex {
 public:
  static Result<SampleIndex> build(ReadingContext& context, const ScriptOptions& options,
                                   std::span<const EventLayout> layouts);

  // It has names and damage, but no stacks.
  const Profile& profile() const { return profile_; }
  const std::vector<Notice>& notices() const { return notices_; }
  std::optional<LocationId> find(Place place) const;

  bool chooses(const SampleReader::Task& task) const;
  bool chooses(Place sampled) const;
  // Within the times and CPUs that were asked for.
  u64 samples() const { return samples_; }

  // No printed record after the batch at this position is earlier.
  u64 horizon_after(u64 position) const;

 private:
  class Gatherer;
  using Horizon = std::pair<u64, u64>;  // a batch's position, and the earliest time from there on

  // Null without a trace to decode.
  Result<std::unique_ptr<TraceProfile>> gather(Scan& scan, const ScriptOptions& options,
                                               std::span<const EventLayout> layouts);
  void note_chosen();

  Profile profile_;
  std::vector<Notice> notices_;
  absl::flat_hash_map<std::pair<ImageId, u64>, LocationId> locations_;
  std::vector<Horizon> horizons_;
  u64 samples_ = 0;
  bool filtered_ = false;
  std::set<std::tuple<u32, u32, std::string>> chosen_threads_;
  std::vector<bool> chosen_locations_;
};

}  // namespace prof
