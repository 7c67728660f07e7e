// Adds what a recording's Intel PT traces ran to its Profile: every instruction and call, or what --itrace asks for.
#pragma once

#include "samples/scan.h"
#include "trace/decoded_trace.h"

namespace prof {

class TraceProfile {
 public:
  // Adds locations and threads to the Profile of `scan`, which must outlive the result. A reader that
  // shows the trace item by item gets its `items` from the same pass, and judges its stacks by the exact counts.
  static Result<std::unique_ptr<TraceProfile>> count(Scan& scan, const ItraceOptions& items = {},
                                                     const TraceItemVisitor& visit = {});
  // Adds events, stacks and entries, once the locations have their frames.
  void finish();

 private:
  class ExactCounter;
  class ItemCounter;

  // A chain of open calls. The first is the empty one, and a parent comes before its children.
  struct Node {
    u32 parent = 0;
    LocationId site = 0;
  };
  struct Tally {
    u32 event = 0;  // into `events_`
    u32 thread = 0;
    u32 cpu = kNoCpu;
    u32 node = 0;
    u32 code = 0;   // into `code_`
    Weight weight;  // of each of its instructions; the calls are of the first
  };

  explicit TraceProfile(Scan& scan) : profile_(scan.profile), tables_(scan.tables()) {}
  std::vector<LocationId> first_alike() const;

  Profile& profile_;
  ProfileTables& tables_;
  std::vector<Profile::Event> events_;
  std::vector<Node> nodes_{1};
  std::vector<std::vector<LocationId>> code_;
  std::vector<Tally> tallies_;
  u32 cgroup_ = 0;
  bool keep_addresses_ = false;
  size_t most_frames_ = 1024;
};

}  // namespace prof
