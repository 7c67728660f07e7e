#include "capture/lane.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/units.h"

namespace prof {
namespace {

// A killed recorder loses at most this, and the time that the worker is behind.
constexpr u64 kFlushIntervalNs = 400 * kNsPerMs;
constexpr size_t kBufferSize = size_t{512} << 10;
constexpr size_t kMostBuffers = 64;

// On a machine with hundreds of runnable tasks, an equal share of the CPU is too little to keep up. Without the
// privilege, the thread keeps its priority.
void become(const char* name, int niceness) {
  ::pthread_setname_np(::pthread_self(), name);
  ::setpriority(PRIO_PROCESS, static_cast<id_t>(::gettid()), niceness);
}

// The same instants in every lane, so that they finish a round together.
u64 next_flush_ns() { return round_up(monotonic_ns() + 1, kFlushIntervalNs); }

}  // namespace

Lane::Lane(std::vector<OpenRing*> rings, std::unique_ptr<RecordConsumer> consumer, bool prompt, Hooks hooks, Fd stop)
    : rings_(std::move(rings)),
      consumer_(std::move(consumer)),
      prompt_(prompt),
      hooks_(std::move(hooks)),
      stop_(std::move(stop)),
      next_descriptor_(rings_.size(), 1) {
  for (const OpenRing* ring : rings_) polled_.push_back({ring->descriptors.at(0), POLLIN});
  polled_.push_back({stop_.get(), POLLIN});
  filling_.reserve(kBufferSize);
}

Result<std::unique_ptr<Lane>> Lane::start(std::vector<OpenRing*> rings, std::unique_ptr<RecordConsumer> consumer,
                                          bool prompt, Hooks hooks) {
  Fd stop(::eventfd(0, EFD_CLOEXEC));
  if (!stop) return fail_errno(errno, "cannot start the recorder's threads");
  std::unique_ptr<Lane> lane(
      new Lane(std::move(rings), std::move(consumer), prompt, std::move(hooks), std::move(stop)));
  try {
    lane->worker_ = std::thread(&Lane::work_loop, lane.get());
    lane->drainer_ = std::thread(&Lane::drain_loop, lane.get());
  } catch (const std::system_error& error) {
    return fail_errno(error.code().value(), "cannot start the recorder's threads", "raise the limit on tasks");
  }
  return lane;
}

void Lane::stop() {
  ::eventfd_write(stop_.get(), 1);
  if (drainer_.joinable()) drainer_.join();
  full_.close();
  if (worker_.joinable()) worker_.join();
}

void Lane::drain_loop() {
  become("prof-drain", -20);
  u64 flush_ns = next_flush_ns();
  for (bool stopping = false; !stopping;) {
    stopping = wait_for_records(flush_ns);
    if (stopping || monotonic_ns() >= flush_ns) {
      const u64 token = hooks_.begin_flush();
      drain_rings();
      submit(token);
      flush_ns = next_flush_ns();
    } else {
      drain_rings();
      if (prompt_ && !filling_.empty()) submit(std::nullopt);
    }
  }
}

bool Lane::wait_for_records(u64 deadline_ns) {
  const u64 wait_ns = deadline_ns - std::min(deadline_ns, monotonic_ns());
  const timespec timeout{0, static_cast<long>(wait_ns)};
  if (::ppoll(polled_.data(), polled_.size(), &timeout, nullptr) <= 0) return false;
  // A counter hangs up for good once its task has gone, while others may still write to the ring.
  for (size_t index = 0; index < rings_.size(); ++index) {
    if (!(polled_[index].revents & (POLLHUP | POLLERR | POLLNVAL))) continue;
    const std::vector<int>& descriptors = rings_[index]->descriptors;
    size_t& next = next_descriptor_[index];
    polled_[index].fd = next < descriptors.size() ? descriptors[next++] : -1;
  }
  return polled_.back().revents != 0;
}

void Lane::drain_rings() {
  for (OpenRing* open : rings_) {
    // No more than it could have held on entry, or a busy ring would starve the others.
    for (size_t taken = 0; taken < open->ring.size();) {
      const size_t before = filling_.size();
      if (open->ring.drain_into(filling_)) break;
      taken += filling_.size() - before;
      submit(std::nullopt);
    }
  }
}

void Lane::submit(std::optional<u64> flush) {
  full_.push({std::move(filling_), flush});
  std::optional<Buffer> free = empty_.try_pop();
  if (!free && buffers_made_ < kMostBuffers) {
    try {
      free.emplace().reserve(kBufferSize);
      ++buffers_made_;
    } catch (const std::bad_alloc&) {
      free.reset();
    }
  }
  if (!free) free = empty_.pop();
  filling_ = std::move(*free);
}

void Lane::work_loop() {
  become("prof-work", -10);
  bool healthy = true;
  while (std::optional<Batch> batch = full_.pop()) {
    if (const Status status = healthy ? process(*batch) : Status(); !status) {
      healthy = false;
      hooks_.failed(status.error());
    }
    batch->records.clear();
    empty_.push(std::move(batch->records));
  }
}

Status Lane::process(const Batch& batch) try {
  if (!batch.records.empty()) PROF_TRY(consumer_->consume(batch.records));
  if (!batch.flush) return {};
  PROF_TRY(consumer_->flush());
  return hooks_.flushed(*batch.flush);
} catch (const std::bad_alloc&) {
  return fail("out of memory");
}

}  // namespace prof
