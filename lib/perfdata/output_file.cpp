#include "perfdata/output_file.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

namespace prof {
namespace {

constexpr size_t kLongestNameKept = 200;
constexpr const char* kChooseAnother = "name another file with -o";

bool held_by_recorder(const std::string& path) {
  const Result<Fd> fd = open_file(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  return fd && ::flock(fd->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// /dev/stdout and its like are links that must be written through, never renamed.
bool names_a_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

}  // namespace

OutputFile::OutputFile(Fd fd, std::string path, std::string temporary, bool stream)
    : fd_(std::move(fd)), path_(std::move(path)), temporary_(std::move(temporary)), stream_(stream) {}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : OutputFile(std::move(other.fd_), std::move(other.path_), std::exchange(other.temporary_, {}), other.stream_) {}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

Result<OutputFile> OutputFile::create(const std::string& path) {
  if (path == "-") {
    if (::isatty(STDOUT_FILENO)) return fail_usage("a recording cannot go to a terminal", "redirect standard output");
    return OutputFile(Fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)), "standard output", {}, true);
  }
  const std::string action = fmt::format("cannot write {}", path);
  struct stat status {};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (path.empty() || (exists && S_ISDIR(status.st_mode))) return fail_errno(EISDIR, action, kChooseAnother);
  if (exists && S_ISBLK(status.st_mode)) return fail(action + ": it is a block device", kChooseAnother);
  if (exists && (!S_ISREG(status.st_mode) || names_a_descriptor(path))) {
    return OutputFile(PROF_TRY(open_file(path, O_WRONLY | O_TRUNC | O_NOCTTY)), path, {}, true);
  }
  if (exists && held_by_recorder(path)) return fail(action + ": another prof is recording into it", kChooseAnother);

  // Hidden, so that whatever watches the directory for recordings does not pick it up.
  const size_t name = path.rfind('/') + 1;
  std::string temporary = fmt::format("{}.{}.XXXXXX", path.substr(0, name), path.substr(name, kLongestNameKept));
  Fd fd(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!fd) return fail_errno(errno, action, kChooseAnother);
  ::flock(fd.get(), LOCK_EX | LOCK_NB);
  return OutputFile(std::move(fd), path, std::move(temporary), false);
}

Status OutputFile::sync() const {
  if (::fdatasync(fd_.get()) == 0 || errno == EINVAL) return {};
  const int error = errno;
  return fail_errno(error, fmt::format("cannot write {}", path_));
}

Status OutputFile::publish() {
  if (temporary_.empty()) return {};
  std::string temporary = std::exchange(temporary_, {});
  const std::string old = path_ + ".old";
  struct stat status {};
  const bool worth_keeping = ::lstat(path_.c_str(), &status) == 0 && status.st_size != 0;
  const bool kept = !worth_keeping || ::rename(path_.c_str(), old.c_str()) == 0;
  if (kept && ::rename(temporary.c_str(), path_.c_str()) == 0) return {};
  const int error = errno;
  std::swap(path_, temporary);
  return fail_errno(error,
                    kept ? fmt::format("cannot name the recording {}", temporary)
                         : fmt::format("cannot keep the last recording as {}", old),
                    fmt::format("the new recording is {}", path_));
}

}  // namespace prof
