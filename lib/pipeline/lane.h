// Some rings, the thread that empties them, and the thread that does everything slow with what they held.
//
// When the worker falls behind and the buffers run out, the rings are left to fill: the kernel then drops whole
// records, and counts them.
#pragma once

#include <poll.h>

#include <atomic>
#include <thread>

#include "base/queue.h"
#include "events/event_set.h"
#include "pipeline/consumer.h"
#include "pipeline/settler.h"
#include "records/event_table.h"

namespace prof {

// Names the calling thread and sets its priority: on a machine with hundreds of runnable tasks, an equal share of the
// CPU is too little to keep up. Without the privilege, the thread keeps its priority.
void become(const char* name, int niceness);

// A counter hangs up for good once its task has gone, while others may still write to the ring. After a poll, this
// moves `polled` on to the ring's descriptor at `next` if need be.
void follow_hangup(const OpenRing& ring, pollfd& polled, size_t& next);

class Lane {
 public:
  // Keeps the lanes in step. A round ends when each has flushed a whole pass that began in it.
  class Owner {
   public:
    virtual ~Owner() = default;
    // On any thread. 0 until the first has begun.
    virtual u64 round() const = 0;
    // On the worker, with the round in which the pass began.
    virtual Status flushed(size_t lane, u64 round) = 0;
    // On the worker, which from then on throws its records away.
    virtual void failed(Error error) = 0;
  };

  struct Setup {
    size_t index = 0;  // for the owner
    std::vector<OpenRing*> rings;
    std::unique_ptr<RecordConsumer> consumer;
    // Given for the side band's lane. Each pass goes to its worker at once, and the consumer gets what has settled,
    // from the first round on.
    const Attr* side_band_attr = nullptr;
    std::optional<u64> pause_ns;  // between its passes, unless another lane is waiting

    // For the other lanes, which fill a buffer first, for no longer than `patience_ns`.
    Lane* side_band = nullptr;  // it catches up before each batch
    std::optional<u64> patience_ns;
    const EventTable* trimmed_events = nullptr;  // if given, the consumer gets their stack copies trimmed
  };

  static Result<std::unique_ptr<Lane>> start(Owner& owner, Setup setup);
  // Has the rings emptied for the last time.
  void stop();
  // Stops, and waits until the consumer has had everything.
  ~Lane();

  // For the side band's lane, from any thread: waits until its consumer has had all that is in the rings now. Before
  // the first round it does nothing.
  void catch_up();

 private:
  struct Batch {
    Buffer records;
    bool ends_pass = false;
    std::optional<u64> flush;
    u64 complete_to = 0;  // once this is consumed, the lane has caught up with that many bytes
  };

  Lane(Owner& owner, Setup setup, Fd wake);

  u64 bytes_produced() const;
  void drain_loop();
  void wait_for_records(u64 deadline_ns, bool rings_too);
  void drain_rings();
  void drain_promptly(std::optional<u64> flush);
  void submit(Batch batch);
  void work_loop();
  Status process(const Batch& batch, bool begun);

  Owner& owner_;
  const Setup setup_;
  const Fd wake_;
  std::atomic<bool> stopping_ = false;
  std::atomic<u64> caught_up_to_ = 0;

  // The drain thread's.
  std::vector<pollfd> polled_;  // `wake_`, then one for each ring
  std::vector<size_t> next_descriptor_;
  Buffer filling_;
  size_t buffers_made_ = 0;

  std::optional<Settler> settler_;  // the worker's

  Queue<Batch> full_;
  Queue<Buffer> empty_;
  std::thread drainer_;
  std::thread worker_;
};

}  // namespace prof
