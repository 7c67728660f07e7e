#include "push/converter.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/file.h"
#include "base/packing.h"

namespace prof {

void packed_fields(MaybeConst<SeriesProfile> auto& profile, auto&& visit) {
  visit(profile.labels, profile.start_unix_ns, profile.duration_ns, profile.pprof);
}

Result<int> Converter::serve(const std::string& path, int output) {
  ::prctl(PR_SET_NAME, "prof-convert");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Reading starts a thread for each CPU that it may use.
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(::sched_getcpu(), &one);
  ::sched_setaffinity(0, sizeof one, &one);
  // The other signals stay blocked, so the last interval is converted although the whole service was told to stop.
  sigset_t alarm;
  ::sigemptyset(&alarm);
  ::sigaddset(&alarm, SIGALRM);
  ::sigprocmask(SIG_UNBLOCK, &alarm, nullptr);
  constexpr unsigned kLimitS = 300;
  ::alarm(kLimitS);

  const std::optional<IntervalFile> file = parse_interval_path(path);
  if (!file) return fail(fmt::format("{} is not one of the agent's intervals", path));
  const IntervalSeries series = PROF_TRY(read_interval_series(*file));
  Buffer bytes;
  Packer{Encoder(bytes)}(series.profiles, series.damage);
  PROF_TRY(write_all(output, bytes));
  return 0;
}

Result<int> Converter::run_child(const std::string& path, int output) {
  std::unique_lock lock(mutex_);
  if (cancelled_) return fail_errno(ECANCELED, "cannot convert it");
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  const char* argv[] = {"prof", kFlag, path.c_str(), nullptr};
  pid_t child = 0;
  // The link leads to this very program, even after an upgrade has replaced its file.
  const int error = ::posix_spawn(&child, "/proc/self/exe", &actions, nullptr, const_cast<char**>(argv), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail_errno(error, "cannot start the process that converts it");
  child_ = child;
  lock.unlock();
  siginfo_t ignored{};
  TEMP_FAILURE_RETRY(::waitid(P_PID, child, &ignored, WEXITED | WNOWAIT));
  lock.lock();
  child_ = 0;
  // Where SIGCHLD is ignored there is no status, and the output alone shows whether it is whole.
  int status = 0;
  ::waitpid(child, &status, 0);
  return status;
}

Result<IntervalSeries> Converter::convert(const std::string& path) {
  const Fd output(::memfd_create("prof-series", MFD_CLOEXEC));
  if (!output) return fail_errno(errno, "cannot make room to convert it");
  const int status = PROF_TRY(run_child(path, output.get()));
  if (WIFSIGNALED(status)) return fail(fmt::format("the process that converts it got signal {}", WTERMSIG(status)));
  if (status != 0) return fail("the process that converts it failed");
  ::lseek(output.get(), 0, SEEK_SET);
  const std::string bytes = PROF_TRY(read_to_end(output.get()));
  Unpacker take{Cursor(as_bytes(bytes))};
  IntervalSeries series;
  take(series.profiles, series.damage);
  if (take.in.overran()) return fail("the process that converts it gave only a part");
  return series;
}

void Converter::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (child_ != 0) ::kill(child_, SIGKILL);
}

}  // namespace prof
