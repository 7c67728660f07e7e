// The signals that steer a run, and the state that prof was started in, which a command must get back.
#pragma once

#include <sys/resource.h>

#include <csignal>
#include <optional>

#include "base/fd.h"

namespace prof {

class EntryState {
 public:
  // As it was at the first call, which comes before prof changes any of it.
  static const EntryState& get();
  // Safe between fork and exec.
  void restore() const;

 private:
  EntryState();

  sigset_t mask_{};
  struct sigaction on_child_ {};
  rlimit descriptors_{};
  rlimit locked_memory_{};
};

struct ReceivedSignal {
  int number = 0;
  bool from_terminal = false;  // so the whole foreground process group has it
};

// SIGINT, SIGQUIT, SIGTERM, SIGCHLD and, unless it is ignored, SIGHUP. They stay blocked when it is gone.
class SignalQueue {
 public:
  static Result<SignalQueue> open(bool with_sigusr2);

  int fd() const { return fd_.get(); }
  // Never blocks.
  std::optional<ReceivedSignal> next();

 private:
  explicit SignalQueue(Fd fd) : fd_(std::move(fd)) {}
  Fd fd_;
};

}  // namespace prof
