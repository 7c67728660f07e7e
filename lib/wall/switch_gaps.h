// The times at which a recording may lack switch records. A thread that seems to have waited through one may in truth
// have woken, run and waited for something else.
#pragma once

#include "perfdata/recording.h"
#include "perfdata/wall_notes.h"

namespace prof {

class SwitchGaps {
 public:
  struct Gap {
    u32 cpu = kNoCpu;  // kNoCpu: all
    u64 after_ns = 0;  // the records at these two times are there
    u64 before_ns = 0;
  };

  explicit SwitchGaps(std::vector<Gap> gaps = {});

  // How far from `from_ns` towards `to_ns` nothing is missing on that CPU or, with kNoCpu, on any.
  u64 whole_until(u32 cpu, u64 from_ns, u64 to_ns) const;

 private:
  std::vector<Gap> anywhere_;  // each list is ascending, without overlaps
  std::vector<Gap> everywhere_;
  std::map<u32, std::vector<Gap>> by_cpu_;
};

// A ring reports a loss only once it is over, so this takes a pass of its own if the recording lacks anything.
Result<SwitchGaps> find_switch_gaps(const Recording& recording, const WallNotes& notes);

// The time before which every record has been read, as the ends of rounds promise.
class RoundHorizon {
 public:
  void see(u64 time_ns) { newest_ns_ = std::max(newest_ns_, time_ns); }
  void finish_round() { settled_ns_ = std::exchange(last_round_ns_, newest_ns_); }
  u64 settled_ns() const { return settled_ns_; }
  u64 newest_ns() const { return newest_ns_; }

 private:
  u64 newest_ns_ = 0;
  u64 last_round_ns_ = 0;
  u64 settled_ns_ = 0;
};

}  // namespace prof
