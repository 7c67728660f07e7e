#include "events/workload.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.h"
#include "events/signals.h"

namespace prof {
namespace {

constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;

Failure cannot_run(const std::string& name, int error, std::string remedy = {}) {
  Failure failure = fail_errno(error, fmt::format("cannot run '{}'", name), std::move(remedy));
  failure.value().exit_status = error == ENOENT || error == ENOTDIR ? kExitNotFound : kExitNotExecutable;
  return failure;
}

// The errno that an exec would give, as far as that can be told without one.
int check_executable(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return S_ISREG(status.st_mode) && ::faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) == 0 ? 0 : EACCES;
}

// Runs in the child of a process that may have threads, so it allocates nothing.
[[noreturn]] void wait_and_exec(int gate, const char* path, char* const* argv, bool stdout_to_stderr,
                                const EntryState& entry) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(::read(gate, &go, 1)) != 1) ::_exit(kExitNotFound);
  if (stdout_to_stderr) ::dup2(STDERR_FILENO, STDOUT_FILENO);
  entry.restore();
  // Unlike execv, this gives a script without "#!" to the shell.
  ::execvp(path, argv);
  const int error = errno;
  ::send(gate, &error, sizeof error, MSG_NOSIGNAL);
  ::_exit(kExitNotFound);
}

}  // namespace

Result<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (const int error = check_executable(name)) return cannot_run(name, error);
    return name;
  }
  const char* search_path = std::getenv("PATH");
  std::optional<std::string> not_executable;
  for (const std::string_view directory :
       split(search_path != nullptr ? search_path : "/usr/local/bin:/usr/bin:/bin", ':')) {
    std::string path = fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    const int error = check_executable(path);
    if (error == 0) return path;
    if (error == EACCES && !not_executable && ::access(path.c_str(), F_OK) == 0) not_executable = std::move(path);
  }
  if (not_executable) return cannot_run(*not_executable, EACCES);
  return fail(Error{fmt::format("cannot run '{}': command not found", name),
                    check_executable(name) == 0 ? fmt::format("it is not in PATH; did you mean ./{}?", name) : "",
                    ENOENT, kExitNotFound});
}

Result<Workload> Workload::hold(const std::vector<std::string>& command, bool stdout_to_stderr) {
  const std::string path = PROF_TRY(find_program(command.front()));
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  const EntryState& entry = EntryState::get();

  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return fail_errno(errno, "cannot start the command");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const int pid = ::fork();
  if (pid < 0) return fail_errno(errno, "cannot start the command");
  if (pid == 0) {
    ours.reset();
    wait_and_exec(theirs.get(), path.c_str(), argv.data(), stdout_to_stderr, entry);
  }
  return Workload(command.front(), path, pid, std::move(ours));
}

Workload::~Workload() {
  if (!is_held() || exit_) return;
  send(SIGKILL);
  reap(0);
}

Status Workload::release() {
  const Fd gate = std::move(gate_);
  // If it has been killed meanwhile, both calls fail, and its exit says the rest.
  ::send(gate.get(), "", 1, MSG_NOSIGNAL);
  int error = 0;
  if (TEMP_FAILURE_RETRY(::read(gate.get(), &error, sizeof error)) != sizeof error) return {};
  reap(0);
  return cannot_run(name_, error,
                    error == ENOENT ? "the file is there, but its interpreter or dynamic loader is not" : "");
}

void Workload::reap(int options) {
  int status = 0;
  rusage usage{};
  if (exit_ || TEMP_FAILURE_RETRY(::wait4(pid_, &status, options, &usage)) != pid_) return;
  exit_ = Exit{WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), usage};
}

const std::optional<Workload::Exit>& Workload::check_exit() {
  reap(WNOHANG);
  return exit_;
}

// Once it has been reaped, its pid may be another process's.
bool Workload::send(int signal_number) const { return exit_ || ::kill(pid_, signal_number) == 0; }

}  // namespace prof
