#include "prof/progress_line.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

#include "prof/status_line.h"

namespace prof {
namespace {

constexpr std::chrono::milliseconds kProgressDelay{500};
constexpr std::chrono::milliseconds kProgressInterval{100};

std::string progress_text(const ReadProgress& progress) {
  switch (progress.stage()) {
    case ReadProgress::Stage::Opening:
      return "opening the recording";
    case ReadProgress::Stage::Checking:
      return fmt::format("checking the recording, {}%", progress.percent());
    case ReadProgress::Stage::Reading:
      return fmt::format("reading samples, {}%", progress.percent());
    case ReadProgress::Stage::Naming:
      return "naming addresses";
    case ReadProgress::Stage::Finishing:
      break;
  }
  return "preparing the output";
}

class ProgressLine {
 public:
  ProgressLine(std::shared_ptr<const ReadProgress> progress, bool from_standard_input)
      : progress_(std::move(progress)), from_standard_input_(from_standard_input) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    interrupt([&] { ended_ = true; });
    changed_.notify_one();
  }

  void interrupt(const std::function<void()>& action) {
    const std::lock_guard lock(mutex_);
    line_.clear();
    action();
  }

 private:
  void redraw_until_ended() {
    const auto started = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    for (auto pause = kProgressDelay; !changed_.wait_for(lock, pause, [&] { return ended_; });) {
      pause = kProgressInterval;
      // Until a pipe ends, the terminal belongs to the recorder that writes it, and to its workload.
      if (from_standard_input_ && progress_->stage() == ReadProgress::Stage::Opening) continue;
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
      try {
        line_.show(fmt::format("prof: {} ({:.1f} s)", progress_text(*progress_), elapsed.count()));
      } catch (const std::bad_alloc&) {
        return;  // the reader will run out too, and say so
      }
    }
  }

  const std::shared_ptr<const ReadProgress> progress_;
  const bool from_standard_input_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool ended_ = false;
  StatusLine line_;
  std::jthread thread_{[this] { redraw_until_ended(); }};
};

std::optional<ProgressLine>& progress_line() {
  static std::optional<ProgressLine> line;
  return line;
}

}  // namespace

void show_progress(std::shared_ptr<const ReadProgress> progress, bool from_standard_input) {
  if (!StatusLine::possible()) return;
  try {
    progress_line().emplace(std::move(progress), from_standard_input);
  } catch (const std::system_error&) {
    end_progress();  // no thread is to be had, and reading can do without
  }
}

void end_progress() { progress_line().reset(); }

void interrupt_progress(const std::function<void()>& write) {
  std::optional<ProgressLine>& line = progress_line();
  line ? line->interrupt(write) : write();
}

}  // namespace prof
