#include "events/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

namespace prof {

EntryState::EntryState() {
  ::sigprocmask(SIG_BLOCK, nullptr, &mask_);
  ::sigaction(SIGCHLD, nullptr, &on_child_);
  ::getrlimit(RLIMIT_NOFILE, &descriptors_);
  ::getrlimit(RLIMIT_MEMLOCK, &locked_memory_);
}

const EntryState& EntryState::get() {
  static const EntryState state;
  return state;
}

void EntryState::restore() const {
  ::setrlimit(RLIMIT_NOFILE, &descriptors_);
  ::setrlimit(RLIMIT_MEMLOCK, &locked_memory_);
  ::sigaction(SIGCHLD, &on_child_, nullptr);
  ::sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

Result<SignalQueue> SignalQueue::open(bool with_sigusr2) {
  EntryState::get();
  sigset_t signals;
  ::sigemptyset(&signals);
  // A blocked signal is queued even if it is ignored. A shell ignores SIGINT in its background jobs, and scripts stop
  // them with `kill -INT` all the same; under nohup, a hangup really must be ignored.
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGQUIT);
  struct sigaction on_hangup {};
  if (::sigaction(SIGHUP, nullptr, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);
  if (with_sigusr2) ::sigaddset(&signals, SIGUSR2);
  // Were it ignored, the kernel would discard the command's exit status.
  ::signal(SIGCHLD, SIG_DFL);
  ::sigaddset(&signals, SIGCHLD);

  Fd fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return fail_errno(errno, "cannot watch for signals");
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return SignalQueue(std::move(fd));
}

std::optional<ReceivedSignal> SignalQueue::next() {
  signalfd_siginfo info{};
  if (::read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  // A hangup comes from the kernel too, but may go to the session's leader alone.
  const bool has_key = info.ssi_signo == SIGINT || info.ssi_signo == SIGQUIT;
  return ReceivedSignal{static_cast<int>(info.ssi_signo), has_key && info.ssi_code == SI_KERNEL};
}

}  // namespace prof
