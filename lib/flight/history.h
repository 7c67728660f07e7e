// The latest records, in memory of a fixed size.
#pragma once

#include <mutex>

#include "perfdata/metadata.h"
#include "pipeline/consumer.h"

namespace prof {

// Any thread may use it. It allocates and touches all of its memory when it is made.
class History {
 public:
  static constexpr size_t kChunkSize = size_t{64} << 10;

  // It has at least two chunks.
  History(const EventTable& events, u64 bytes);

  void add(Bytes records);

  // Until release(), records from `since_ns` on give up at most half of the memory to newer ones. After that the
  // newer ones are dropped, so that a history which is too small keeps both sides of a trigger.
  void hold(u64 since_ns);
  void release();
  // The time of the oldest record dropped since hold().
  std::optional<u64> dropped_from_ns() const;

  // Replaces `out` with the records in `times`, and the later ones that tell of a loss, which may have been in them.
  // Gives the time of the newest record that has been overwritten, or 0.
  u64 copy(TimeRange times, Buffer& out) const;
  u64 size() const { return memory_.size(); }

 private:
  struct Chunk {
    size_t used = 0;
    u64 newest_ns = 0;
  };

  const EventTable& events_;
  mutable std::mutex mutex_;
  Buffer memory_;
  std::vector<Chunk> chunks_;
  size_t filling_ = 0;
  u64 overwritten_ns_ = 0;
  std::optional<u64> held_since_ns_;
  size_t chunks_since_hold_ = 0;
  std::optional<TimeRange> dropped_;
};

// A lane's last stage. Of the side band it keeps only the losses, as the process model remembers the rest.
std::unique_ptr<RecordConsumer> make_history_stage(History& history, bool side_band);

}  // namespace prof
