// Where a recording ends up: a file, the flight recorder's history, top's window. A Supervisor does all the rest.
#pragma once

#include <poll.h>

#include "perfdata/survey.h"
#include "pipeline/consumer.h"
#include "process/process_model.h"
#include "session/sampling_plan.h"

namespace prof {

// One turn of the supervisor's loop. Times are on the monotonic clock.
struct Wait {
  static constexpr u64 kForever = ~u64{0};

  void until(u64 time_ns) { deadline_ns = std::min(deadline_ns, time_ns); }

  // What to wait for.
  std::vector<pollfd> polled;
  u64 deadline_ns = kForever;

  // What came of it, beside the descriptors' revents.
  bool woken = false;      // by Supervisor::wake()
  bool signalled = false;  // by SIGUSR2
  bool is_last = false;    // the run is over; a sink sets this to end it
};

// How a run ended.
struct Closing {
  Status waited;   // the loop, with the sink's part in it
  Status drained;  // the lanes; after a failure here, the rest is empty
  Buffer loss_records;
  Losses unreported;  // what they store, of which no stage has heard
};

// The functions of each thread are listed in the order in which they are called.
class RecordingSink {
 public:
  virtual ~RecordingSink() = default;

  // On the thread that calls Supervisor::start().
  // Each lane's last stage, which that lane's worker then uses.
  virtual std::unique_ptr<RecordConsumer> make_stage(RingFamily family) = 0;
  // The records that describe what was running before. The loop's thread later gives it those of each new module.
  virtual Status take_description(Bytes /*records*/) { return {}; }
  // The side band is on, and the other events are not yet.
  virtual Status tracking_started() { return {}; }
  virtual void run_started() {}

  // On the thread that calls Supervisor::run(). A failure of the first two ends the run.
  virtual Status before_wait(Wait& wait) = 0;
  virtual Status after_wait(Wait& wait) = 0;
  // A notice has been added to the metadata. This may come before run_started(), too.
  virtual void warned(const Notice& /*notice*/) {}
  // The events are still on.
  virtual void stopping() {}
  // Every other thread has ended, and the metadata has the closing notices. The command has not yet been ended.
  virtual Status finish(const Closing& closing) = 0;

  // On any lane's worker, one at a time.
  // The time of the oldest sample that it may yet look up in the process model.
  virtual u64 needs_past_since_ns() const { return ~u64{0}; }
  // Every lane has flushed a whole pass over its rings, which began after the last call.
  virtual Status finish_round() = 0;

  // On the upkeep thread, which only a recording that forgets its past has.
  // Those whose names a sweep must keep. It is called while sweeps are held off.
  virtual std::vector<const Image*> images_in_use() const { return {}; }
  // Work that is too slow for the loop. Gives the time for the next call, which also follows each sweep.
  virtual u64 keep_up() { return Wait::kForever; }
};

}  // namespace prof
