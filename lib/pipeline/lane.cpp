#include "pipeline/lane.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/units.h"
#include "pipeline/copy_trimmer.h"

namespace prof {
namespace {

// A killed recorder loses at most this, and the time that the worker is behind.
constexpr u64 kFlushIntervalNs = 400 * kNsPerMs;
constexpr size_t kBufferSize = size_t{512} << 10;
constexpr size_t kMostBuffers = 64;
// The side band's lane pauses this long after a pass, so that a storm of records does not cost a wakeup each.
constexpr u64 kPromptPauseNs = kNsPerMs;

// The same instants in every lane, so that they finish a round together.
u64 next_flush_ns() { return round_up(monotonic_ns() + 1, kFlushIntervalNs); }

}  // namespace

void become(const char* name, int niceness) {
  ::pthread_setname_np(::pthread_self(), name);
  ::setpriority(PRIO_PROCESS, static_cast<id_t>(::gettid()), niceness);
}

void follow_hangup(const OpenRing& ring, pollfd& polled, size_t& next) {
  if (!(polled.revents & (POLLHUP | POLLERR | POLLNVAL))) return;
  polled.fd = next < ring.descriptors.size() ? ring.descriptors[next++] : -1;
}

Lane::Lane(Owner& owner, Setup setup, Fd wake)
    : owner_(owner), setup_(std::move(setup)), wake_(std::move(wake)), next_descriptor_(setup_.rings.size(), 1) {
  polled_.push_back({wake_.get(), POLLIN});
  for (const OpenRing* ring : setup_.rings) polled_.push_back({ring->descriptors.at(0), POLLIN});
  filling_.reserve(kBufferSize);
  if (setup_.side_band_attr != nullptr) settler_.emplace(*setup_.side_band_attr);
}

Result<std::unique_ptr<Lane>> Lane::start(Owner& owner, Setup setup) {
  Fd wake(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake) return fail_errno(errno, "cannot start the recorder's threads");
  std::unique_ptr<Lane> lane(new Lane(owner, std::move(setup), std::move(wake)));
  try {
    lane->worker_ = std::thread(&Lane::work_loop, lane.get());
    lane->drainer_ = std::thread(&Lane::drain_loop, lane.get());
  } catch (const std::system_error& error) {
    return fail_errno(error.code().value(), "cannot start the recorder's threads", "raise the limit on tasks");
  }
  return lane;
}

void Lane::stop() {
  stopping_ = true;
  ::eventfd_write(wake_.get(), 1);
}

Lane::~Lane() {
  stop();
  if (drainer_.joinable()) drainer_.join();
  full_.close();
  if (worker_.joinable()) worker_.join();
}

u64 Lane::bytes_produced() const {
  u64 bytes = 0;
  for (const OpenRing* open : setup_.rings) bytes += __atomic_load_n(&open->ring.control().data_head, __ATOMIC_ACQUIRE);
  return bytes;
}

void Lane::catch_up() {
  const u64 goal = owner_.round() == 0 ? 0 : bytes_produced();
  for (u64 reached = 0; (reached = caught_up_to_) < goal;) {
    ::eventfd_write(wake_.get(), 1);
    caught_up_to_.wait(reached);
  }
}

void Lane::drain_loop() {
  become("prof-drain", -20);
  u64 flush_ns = next_flush_ns();
  for (bool last = false; !last;) {
    const u64 patience_end_ns = monotonic_ns() + setup_.patience_ns.value_or(kFlushIntervalNs);
    wait_for_records(std::min(flush_ns, patience_end_ns), true);
    last = stopping_;
    const u64 now_ns = monotonic_ns();
    std::optional<u64> flush;
    if (last || now_ns >= flush_ns) {
      flush = owner_.round();
      flush_ns = next_flush_ns();
    }
    if (setup_.side_band_attr != nullptr) {
      drain_promptly(flush);
      if (!last) wait_for_records(std::min(flush_ns, now_ns + setup_.pause_ns.value_or(kPromptPauseNs)), false);
    } else {
      drain_rings();
      if (flush || (now_ns >= patience_end_ns && !filling_.empty())) submit({.flush = flush});
    }
  }
}

void Lane::wait_for_records(u64 deadline_ns, bool rings_too) {
  const u64 wait_ns = deadline_ns - std::min(deadline_ns, monotonic_ns());
  const timespec timeout{0, static_cast<long>(wait_ns)};
  if (::ppoll(polled_.data(), rings_too ? polled_.size() : 1, &timeout, nullptr) <= 0 || !rings_too) return;
  if (eventfd_t count = 0; polled_[0].revents != 0) ::eventfd_read(wake_.get(), &count);
  for (size_t index = 0; index < setup_.rings.size(); ++index)
    follow_hangup(*setup_.rings[index], polled_[index + 1], next_descriptor_[index]);
}

void Lane::drain_rings() {
  for (OpenRing* open : setup_.rings) {
    // No more than it could have held on entry, or a busy ring would starve the others.
    Ring& ring = open->ring;
    for (const u64 start = ring.control().data_tail; ring.control().data_tail - start < ring.size();) {
      if (setup_.trimmed_events ? drain_trimmed(ring, *setup_.trimmed_events, filling_) : ring.drain_into(filling_))
        break;
      submit({});
    }
  }
}

void Lane::drain_promptly(std::optional<u64> flush) {
  const u64 produced = bytes_produced();
  drain_rings();
  submit({.ends_pass = true});
  drain_rings();
  submit({.ends_pass = true, .flush = flush, .complete_to = produced});
}

void Lane::submit(Batch batch) {
  if (filling_.empty()) return full_.push(std::move(batch));
  batch.records = std::move(filling_);
  full_.push(std::move(batch));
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
    const bool begun = owner_.round() != 0;
    if (const Status status = healthy ? process(*batch, begun) : Status(); !status) {
      healthy = false;
      owner_.failed(status.error());
    }
    if (begun && batch->complete_to != 0) {
      caught_up_to_ = batch->complete_to;
      caught_up_to_.notify_all();
    }
    if (batch->records.empty()) continue;
    batch->records.clear();
    empty_.push(std::move(batch->records));
  }
}

Status Lane::process(const Batch& batch, bool begun) try {
  if (settler_) {
    settler_->add(batch.records);
    if (batch.ends_pass) settler_->finish_pass();
    const Buffer settled = begun && batch.ends_pass ? settler_->take_settled() : Buffer();
    if (!settled.empty()) PROF_TRY(setup_.consumer->consume(settled));
  } else if (!batch.records.empty()) {
    setup_.side_band->catch_up();
    PROF_TRY(setup_.consumer->consume(batch.records));
  }
  if (!batch.flush) return {};
  PROF_TRY(setup_.consumer->flush());
  return owner_.flushed(setup_.index, *batch.flush);
} catch (const std::bad_alloc&) {
  return fail("out of memory");
}

}  // namespace prof
