// How far the folder has been pushed, kept in DIR/pushed.
//
// It counts the intervals of each run of the agent, and has no time in it, so no step of the clock can hide a file.
#pragma once

#include <map>

#include "base/fd.h"
#include "perfdata/history_folder.h"

namespace prof {

class PushCursor {
 public:
  // It forgets the runs of which no file is `present`.
  static Result<PushCursor> open(const std::string& dir, std::span<const IntervalFile> present);

  // Whether some of its lines could not be read, so that their runs will be sent again.
  bool was_damaged() const { return was_damaged_; }
  bool has_passed(const IntervalFile& file) const;
  u64 profiles_done(const IntervalFile& file) const;

  // Both hold in memory even if they fail. The first outlasts a kill, and the second a loss of power too.
  Status note_profiles_done(const IntervalFile& file, u64 profiles);
  Status pass(const IntervalFile& file);

 private:
  struct Place {
    u64 sequence = 0;  // of the first interval that is not done
    u64 profiles = 0;  // of that interval
  };

  PushCursor(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}
  Status save() const;

  std::string path_;
  Fd fd_;
  std::map<std::string, Place> runs_;
  bool was_damaged_ = false;
};

}  // namespace prof
