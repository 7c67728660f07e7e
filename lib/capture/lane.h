// Some rings, the thread that empties them, and the thread that does everything slow with what they held.
//
// When the worker falls behind and the buffers run out, the rings are left to fill: the kernel then drops whole
// records, and counts them.
#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <thread>

#include "base/queue.h"
#include "capture/consumer.h"
#include "events/event_set.h"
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
  struct Setup {
    std::vector<OpenRing*> rings;
    std::unique_ptr<RecordConsumer> consumer;
    // Each pass goes to the worker at once. Otherwise a buffer is filled first, for no longer than `patience_ns`.
    bool prompt = false;
    std::optional<u64> patience_ns;
    const EventTable* trimmed_events = nullptr;  // if given, the consumer gets their stack copies trimmed

    // Called by the drain thread before a pass that ends in a flush; `flushed` then gets the value, on the worker.
    std::function<u64()> begin_flush;
    std::function<Status(u64)> flushed;
    std::function<void()> before_batch;  // on the worker; may be empty
    std::function<void(Error)> failed;
  };

  static Result<std::unique_ptr<Lane>> start(Setup setup);
  // Has the rings emptied for the last time.
  void stop();
  // Stops, and waits until the consumer has had everything.
  ~Lane();

  // For a prompt lane, from any thread: waits until its consumer has had all that is in the rings now, and the end
  // of one more pass.
  void catch_up();

 private:
  struct Batch {
    Buffer records;
    bool ends_pass = false;
    std::optional<u64> flush;
    u64 complete_to = 0;  // once this is consumed, the lane has caught up with that many bytes
  };

  Lane(Setup setup, Fd wake);

  u64 bytes_produced() const;
  void drain_loop();
  void wait_for_records(u64 deadline_ns, bool rings_too);
  void drain_rings();
  void drain_promptly(std::optional<u64> flush);
  void submit(Batch batch);
  void work_loop();
  Status process(const Batch& batch) const;

  const Setup setup_;
  const Fd wake_;
  std::atomic<bool> stopping_ = false;
  std::atomic<u64> caught_up_to_ = 0;

  // The drain thread's.
  std::vector<pollfd> polled_;  // `wake_`, then one for each ring
  std::vector<size_t> next_descriptor_;
  Buffer filling_;
  size_t buffers_made_ = 0;

  Queue<Batch> full_;
  Queue<Buffer> empty_;
  std::thread drainer_;
  std::thread worker_;
};

}  // namespace prof
