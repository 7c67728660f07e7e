#include "prof/output.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/staged_file.h"
#include "base/text.h"
#include "prof/progress_line.h"

namespace prof {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool on_capable_terminal() { return ::isatty(STDOUT_FILENO) != 0 && environment("TERM") != "dumb"; }

// What goes down a pipe may well end up there.
bool may_reach_terminal() {
  struct stat status {};
  if (::fstat(STDOUT_FILENO, &status) != 0) return false;
  return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || ::isatty(STDOUT_FILENO) != 0;
}

// Empty for none.
std::string pager_command() {
  for (const char* name : {"PROF_PAGER", "PAGER"}) {
    if (const char* command = std::getenv(name)) return std::string(trim(command));
  }
  for (const std::string_view directory : split(environment("PATH"), ':')) {
    if (::access(fmt::format("{}/less", directory).c_str(), X_OK) == 0) return "less -FRX";
  }
  return {};
}

class Pager {
 public:
  static Result<Pager> start(const std::string& command) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) return fail_errno(errno, "cannot make a pipe to the pager");
    const Fd reading(ends[0]);
    Fd writing(ends[1]);

    ::setenv("LESS", "FRX", 0);  // without R, a plain PAGER=less would show the colours' escape codes
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, reading.get(), STDIN_FILENO);
    const char* argv[] = {"sh", "-c", command.c_str(), nullptr};
    pid_t pid = 0;
    const int error = ::posix_spawn(&pid, "/bin/sh", &actions, nullptr, const_cast<char**>(argv), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return fail_errno(error, "cannot start the pager", "use --no-pager");
    return Pager(pid, std::move(writing));
  }

  Pager(Pager&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), input_(std::move(other.input_)), on_interrupt_(other.on_interrupt_) {}
  ~Pager() { wait(); }

  int fd() const { return input_.get(); }

  // False when the shell could not run the command.
  bool wait() {
    if (pid_ == 0) return true;
    input_.reset();
    int status = 0;
    while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    pid_ = 0;
    std::signal(SIGINT, on_interrupt_);
    return !WIFEXITED(status) || (WEXITSTATUS(status) != 126 && WEXITSTATUS(status) != 127);
  }

 private:
  // Ctrl-C belongs to the pager. Were prof to end first, the shell and the pager would fight over the terminal.
  Pager(pid_t pid, Fd input) : pid_(pid), input_(std::move(input)), on_interrupt_(std::signal(SIGINT, SIG_IGN)) {}

  pid_t pid_;
  Fd input_;
  void (*on_interrupt_)(int);
};

// While one exists, a signal that ends prof removes the file first.
class RemovedOnSignal {
 public:
  explicit RemovedOnSignal(std::string path) : path_(std::move(path)) {
    doomed = path_.c_str();
    for (size_t index = 0; index < kSignals.size(); ++index) {
      before_[index] = std::signal(kSignals[index], remove_and_end);
      if (before_[index] != SIG_DFL) std::signal(kSignals[index], before_[index]);
    }
  }
  RemovedOnSignal(const RemovedOnSignal&) = delete;
  RemovedOnSignal& operator=(const RemovedOnSignal&) = delete;
  ~RemovedOnSignal() {
    for (size_t index = 0; index < kSignals.size(); ++index) std::signal(kSignals[index], before_[index]);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  static void remove_and_end(int number) {
    ::unlink(doomed);
    std::signal(number, SIG_DFL);
    std::raise(number);
  }

  static inline std::atomic<const char*> doomed = nullptr;
  const std::string path_;
  std::array<void (*)(int), kSignals.size()> before_{};
};

Status write_to(int fd, const std::function<void(Sink&)>& write) {
  Sink out(fd);
  write(out);
  const Status status = out.flush();
  if (status || status.error().errno_value == EPIPE) return {};
  return fail_errno(status.error().errno_value, "cannot write the output");
}

}  // namespace

void declare_pager_flag(CommandLine& line, OutputOptions& options) {
  line.flag("--no-pager", "do not page, even on a terminal", options.page, false);
}

void declare_output_flags(CommandLine& line, OutputOptions& options) {
  declare_pager_flag(line, options);
  line.optional("--stdio-color", "WHEN", "always, never or auto (the default)", true,
                [&options](std::optional<std::string_view> given) -> Status {
                  const std::string_view when = given.value_or("always");
                  if (when != "always" && when != "never" && when != "auto") {
                    return fail_usage(fmt::format("'{}' is not always, never or auto", when));
                  }
                  options.colour = when == "auto" ? std::nullopt : std::optional(when == "always");
                  return {};
                });
}

bool wants_colour(const OutputOptions& options) {
  return options.colour.value_or(on_capable_terminal() && environment("NO_COLOR").empty());
}

Status write_output(const OutputOptions& options, const std::function<void(Sink&)>& write) {
  if (may_reach_terminal()) end_progress();
  const std::string command = options.page && on_capable_terminal() ? pager_command() : "";
  if (command.empty()) return write_to(STDOUT_FILENO, write);
  Pager pager = PROF_TRY(Pager::start(command));
  Status status = write_to(pager.fd(), write);
  if (!pager.wait()) {
    return fail(fmt::format("cannot run the pager '{}'", command), "set PROF_PAGER to another, or use --no-pager");
  }
  return status;
}

Status write_to_path(const std::string& path, const std::function<Status(Sink&)>& write) {
  if (path == "-") {
    Status reading;
    PROF_TRY(write_output({.page = false}, [&](Sink& out) { reading = write(out); }));
    return reading;
  }
  ResultFile file = PROF_TRY(ResultFile::create(path));
  const RemovedOnSignal unfinished(file.hidden_name());
  if (::isatty(file.fd()) != 0) end_progress();
  Sink out(file.fd());
  PROF_TRY(write(out));
  const Status written = out.flush();
  return written ? file.commit() : fail_errno(written.error().errno_value, "cannot write " + path);
}

}  // namespace prof
