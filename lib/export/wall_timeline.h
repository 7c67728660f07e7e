// Each thread's life in a recording of wall time, as slices: its waits exactly, and its running time by its samples.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "export/slice_tracks.h"
#include "samples/scan.h"
#include "wall/wall_moment.h"

namespace prof {

class WallTimeline {
 public:
  // Leaves `scan.profile` with an entry for each stack that can be drawn, for a Filter to choose among.
  static Result<WallTimeline> read(Scan& scan);

  // In the order of their times.
  std::span<const WallMoment> spells() const { return spells_; }
  // Only what these entries stand for is drawn.
  void choose(std::span<const Profile::Entry> entries);
  void write(const Profile& profile, SliceTracks& tracks, const Sink& out) const;

 private:
  std::span<const WallMoment> samples_in(const WallMoment& spell) const;
  void draw(const Profile& profile, SliceTracks& tracks, const WallMoment& part) const;

  std::vector<WallMoment> spells_;
  std::vector<WallMoment> samples_;  // by thread and time
  u64 interval_ns_ = 0;
  absl::flat_hash_set<std::pair<u32, StackId>> chosen_;  // a thread and a stack, which has the mark of its state
};

}  // namespace prof
