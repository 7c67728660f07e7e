#include "views/ordered_output.h"

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "base/parallel.h"

namespace prof {
namespace {

constexpr size_t kStepBytes = 128 << 10;  // stays in a core's cache between being produced and being written
constexpr size_t kAheadBytes = 4 << 20;   // for each unfinished part, and for all finished ones together
constexpr size_t kMostWorkers = 8;        // more would only wait for the one that writes

}  // namespace

// Only the thread that holds the part whose turn it is touches the sink.
class PartSequencer {
 public:
  PartSequencer(Sink& out, size_t parts) : out_(out), parts_(parts) {}

  void work(const std::function<void(size_t, TextPart&)>& produce) {
    TextPart part(*this);
    try {
      while (!stopped_ && (part.index_ = next_++) < parts_) {
        part.next_look_ = kStepBytes;
        produce(part.index_, part);
        finish(part);
      }
    } catch (...) {
      stop();
      throw;
    }
  }

  bool hand_over(TextPart& part) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock,
                  [&] { return stopped_ || turn_ == part.index_ || part.text.size() + kStepBytes < kAheadBytes; });
    const bool has_turn = turn_ == part.index_;
    lock.unlock();
    if (has_turn) write(part.text);
    part.next_look_ = part.text.size() + kStepBytes;
    return !stopped_;
  }

 private:
  void finish(TextPart& part) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock,
                  [&] { return stopped_ || turn_ == part.index_ || parked_bytes_ + part.text.size() < kAheadBytes; });
    if (stopped_) return;
    if (turn_ != part.index_) {
      parked_bytes_ += part.text.size();
      parked_.emplace(part.index_, part.text);
      part.text.clear();
      return;
    }
    lock.unlock();
    write(part.text);
    lock.lock();
    while (auto next = parked_.extract(++turn_)) {
      parked_bytes_ -= next.mapped().size();
      lock.unlock();
      write(next.mapped());
      lock.lock();
    }
    changed_.notify_all();
  }

  void write(std::string& text) {
    out_.write(text);
    text.clear();
    if (out_.failed()) stop();
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  Sink& out_;
  const size_t parts_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> stopped_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  size_t turn_ = 0;
  std::map<size_t, std::string> parked_;
  size_t parked_bytes_ = 0;
};

bool TextPart::hand_over() { return sequencer_.hand_over(*this); }

void write_in_order(Sink& out, size_t parts, const std::function<void(size_t, TextPart&)>& produce) {
  PartSequencer sequencer(out, parts);
  run_workers(std::min(std::min(parts, kMostWorkers), usable_cpus()),
              [&](size_t /*worker*/) { sequencer.work(produce); });
}

}  // namespace prof
