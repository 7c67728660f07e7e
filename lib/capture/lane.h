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

namespace prof {

class Lane {
 public:
  struct Hooks {
    // Called by the drain thread before a pass that ends in a flush; `flushed` then gets the value, on the worker.
    std::function<u64()> begin_flush;
    std::function<Status(u64)> flushed;
    std::function<void(Error)> failed;
  };

  // With `prompt`, each pass goes to the worker at once; otherwise a buffer is filled first.
  static Result<std::unique_ptr<Lane>> start(std::vector<OpenRing*> rings, std::unique_ptr<RecordConsumer> consumer,
                                             bool prompt, Hooks hooks);
  ~Lane() { stop(); }

  // Empties the rings once more, and waits until the consumer has had everything.
  void stop();

 private:
  struct Batch {
    Buffer records;
    std::optional<u64> flush;
  };

  Lane(std::vector<OpenRing*> rings, std::unique_ptr<RecordConsumer> consumer, bool prompt, Hooks hooks, Fd stop);

  void drain_loop();
  // True when it is time to stop.
  bool wait_for_records(u64 deadline_ns);
  void drain_rings();
  void submit(std::optional<u64> flush);
  void work_loop();
  Status process(const Batch& batch);

  const std::vector<OpenRing*> rings_;
  const std::unique_ptr<RecordConsumer> consumer_;
  const bool prompt_;
  const Hooks hooks_;
  const Fd stop_;

  // The drain thread's.
  std::vector<pollfd> polled_;  // one for each ring, then `stop_`
  std::vector<size_t> next_descriptor_;
  Buffer filling_;
  size_t buffers_made_ = 0;

  Queue<Batch> full_;
  Queue<Buffer> empty_;
  std::thread drainer_;
  std::thread worker_;
};

}  // namespace prof
