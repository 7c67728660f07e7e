// Carries one ring's hardware trace to the file, with the few records that a decoder needs from that ring.
#pragma once

#include <atomic>

#include "events/aux_ring.h"
#include "events/event_set.h"
#include "perfdata/writer.h"
#include "pt/trace_info.h"

namespace prof {

// What all of a recording's trace rings share.
struct TraceOutput {
  EventSet& events;
  Writer& writer;
  Attr stored;  // the trace's event, as the file has it
  TscConversion clock;
  std::atomic<u64> bytes = 0;
  std::atomic<u64> gaps = 0;
};

// One thread at a time uses it.
class TraceRing {
 public:
  // `id` is that of a counter which writes to `ring`.
  TraceRing(TraceOutput& output, OpenRing& ring, u32 index, u64 id);

  // Streaming: takes what is new, and starts the trace again if the kernel has stopped it.
  Status drain();

  // Snapshots: copies what no earlier one had, with the event stopped; then writes its last `most` bytes.
  void copy_snapshot() { position_ = snapshots_.take(pending_); }
  Status write_snapshot(u64 most);

  // The thread that was running when the trace began. Context switches name all later ones, so only one call counts.
  Status name_first_thread(TargetThread thread);

  const OpenRing& open_ring() const { return ring_; }

 private:
  Status take_record(Record record);
  Status end_at_gap(u64 end, u64 flags);
  Status write_pending();
  Status write_record(u32 type, Bytes body, u64 time_ns, std::optional<TargetThread> thread);

  TraceOutput& output_;
  OpenRing& ring_;
  const u32 index_;
  const u64 id_;
  AuxStream stream_;
  AuxSnapshots snapshots_;
  Buffer records_;
  Buffer pending_;
  u64 position_ = 0;  // of `pending_`, in the trace
  u64 last_gap_ = 0;
  u64 snapshot_end_ = 0;
  Buffer since_psb_;  // the end of the last snapshot
  bool started_ = false;
  bool halted_ = false;
};

}  // namespace prof
