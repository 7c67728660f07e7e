#include "prof/top_source.h"

#include <sys/eventfd.h>

namespace prof {

Result<std::unique_ptr<TopSource>> TopSource::start(LiveProfiler& profiler, Present present) {
  Fd ready(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!ready) return fail_errno(errno, "cannot start the profiler's thread");
  std::unique_ptr<TopSource> source(new TopSource(profiler, std::move(ready)));
  try {
    source->thread_ = std::thread(&TopSource::work, source.get(), std::move(present));
  } catch (const std::system_error& error) {
    return fail_errno(error.code().value(), "cannot start the profiler's thread", "raise the limit on tasks");
  }
  return source;
}

TopSource::~TopSource() {
  if (thread_.joinable()) static_cast<void>(finish());
}

void TopSource::work(const Present& present) {
  Result<RunOutcome> outcome;
  try {
    outcome = profiler_.run([&](LiveProfile live) {
      BrowserSnapshot snapshot = present(std::move(live));
      const std::lock_guard lock(mutex_);
      newest_ = std::move(snapshot);
      ::eventfd_write(ready_.get(), 1);
      return Status();
    });
  } catch (const std::bad_alloc&) {
    outcome = fail("out of memory", "give a shorter --window, or a lower -F");
  }
  const std::lock_guard lock(mutex_);
  outcome_ = std::move(outcome);
  ::eventfd_write(ready_.get(), 1);
}

Result<SnapshotSource::Update> TopSource::take() {
  const std::lock_guard lock(mutex_);
  eventfd_t count = 0;
  ::eventfd_read(ready_.get(), &count);
  if (outcome_ && !*outcome_) return fail(outcome_->error());
  return Update{std::exchange(newest_, std::nullopt), outcome_.has_value(),
                outcome_ && (*outcome_)->interrupted_by.has_value()};
}

Result<RunOutcome> TopSource::finish() {
  profiler_.stop();
  thread_.join();
  return *outcome_;
}

}  // namespace prof
