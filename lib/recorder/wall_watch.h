// The recorder's own part of a recording of wall time: when it began and ended, and which threads were there.
#pragma once

#include "base/units.h"
#include "perfdata/wall_notes.h"
#include "pipeline/tracker.h"
#include "probes/saved_registers.h"
#include "session/session.h"

namespace prof {

class WallWatch {
 public:
  // Before the run starts.
  WallWatch(Session& session, Tracker& tracker, const RecordOptions& options, const Roots& roots);

  bool has_begun() const { return begun_; }
  // Once the events are on. A thread that switches while this looks at it is found out by its records.
  std::vector<Attachment> begin();
  // Of what begin() could not find out.
  const std::vector<Notice>& notices() const { return notices_; }
  // While the events are still on.
  void end();
  // Once the rings are drained. Adds the places that need names, and the times that are covered.
  std::vector<Attachment> finish(UsedPlaces& used, std::optional<TimeRange>& times);

 private:
  u64 now_ns() const { return clock_ns(options_.sampling.clock); }
  bool starts_with_command() const;
  std::vector<TargetThread> followed_threads() const;
  std::vector<PresentThread> find_threads() const;
  void read_stacks(WallOpening& opening);
  void note_places(const PresentThread& thread);

  Session& session_;
  Tracker& tracker_;
  const RecordOptions& options_;
  const Roots& roots_;
  std::optional<SavedRegisterReader> registers_;  // until begin()
  bool begun_ = false;
  WallClosing closing_;
  UsedPlaces places_;
  std::vector<Notice> notices_;
};

}  // namespace prof
