// Runs a LiveProfiler on a thread of its own and hands its snapshots to the browser, so that naming holds up no key.
#pragma once

#include <mutex>
#include <thread>

#include "browser/browser.h"
#include "live/live_profiler.h"

namespace prof {

class TopSource : public SnapshotSource {
 public:
  using Present = std::function<BrowserSnapshot(LiveProfile)>;

  // `profiler` must outlive it. `present` is called on the new thread.
  static Result<std::unique_ptr<TopSource>> start(LiveProfiler& profiler, Present present);
  ~TopSource() override;

  int descriptor() const override { return ready_.get(); }
  Result<Update> take() override;
  void reset() override { profiler_.forget_samples(); }

  // Ends the run, if it has not ended.
  Result<RunOutcome> finish();

 private:
  TopSource(LiveProfiler& profiler, Fd ready) : profiler_(profiler), ready_(std::move(ready)) {}
  void work(const Present& present);

  LiveProfiler& profiler_;
  const Fd ready_;
  std::mutex mutex_;
  std::optional<BrowserSnapshot> newest_;
  std::optional<Result<RunOutcome>> outcome_;
  std::thread thread_;
};

}  // namespace prof
