#include "perfdata/input.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/file.h"

namespace prof {
namespace {

constexpr size_t kReadAhead = size_t{256} << 10;

// /var/tmp, as /tmp is often memory and a recording may be larger than that.
Result<Fd> make_spool() {
  const char* const chosen = std::getenv("TMPDIR");
  int error = 0;
  for (const char* directory : {chosen, "/var/tmp", "/tmp"}) {
    if (directory == nullptr) continue;
    std::string path = fmt::format("{}/prof-XXXXXX", directory);
    Fd spool(::mkostemp(path.data(), O_CLOEXEC));
    error = errno;
    if (!spool) continue;
    ::unlink(path.c_str());
    return spool;
  }
  return fail_errno(error, "cannot make a temporary file", "set TMPDIR to a directory that you can write to");
}

Result<Fd> copy_to_spool(int source) {
  Fd spool = PROF_TRY(make_spool());
  Buffer buffer(kReadAhead);
  for (;;) {
    const ssize_t size = ::read(source, buffer.data(), buffer.size());
    if (size == 0) return spool;
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return fail_errno(errno, "cannot read it");
    if (const Status written = write_all(spool.get(), Bytes(buffer).first(static_cast<size_t>(size))); !written) {
      return fail_errno(written.error().errno_value, "cannot copy it to a temporary file",
                        "set TMPDIR to a directory with more room");
    }
  }
}

}  // namespace

Result<Input> Input::open(const std::string& path) {
  Fd fd(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) {
    const int error = errno;
    return fail_errno(error, "cannot open it",
                      error == ENOENT   ? "make a recording with 'prof record', or name one with -i"
                      : error == EACCES ? "recordings are private to the user who made them; use sudo, or chown it"
                                        : "");
  }
  if (::isatty(fd.get())) return fail("it is a terminal", "name a recording with -i");
  if (!S_ISREG(status.st_mode)) {
    fd = PROF_TRY(copy_to_spool(fd.get()));
    if (::fstat(fd.get(), &status) != 0) return fail_errno(errno, "cannot read it");
  }
  return Input(std::move(fd), static_cast<u64>(status.st_size),
               status.st_mtim.tv_sec * kNsPerSecond + status.st_mtim.tv_nsec);
}

bool Input::being_written() const {
  if (::flock(fd_.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(fd_.get(), LOCK_UN);
  return false;
}

Result<Bytes> Input::read(u64 offset, u64 size, Buffer& buffer) const {
  if (offset >= size_) return Bytes();
  size = std::min(size, size_ - offset);
  if (buffer.size() < size) buffer.resize(size);
  if (PROF_TRY(read_at(fd_.get(), offset, std::span(buffer).first(size))) != size) {
    return fail("it shrank while it was being read", "try again once nothing is changing it");
  }
  return Bytes(buffer).first(size);
}

Result<Bytes> InputWindow::from(u64 offset, size_t least) {
  if (offset >= input_.size()) return Bytes();
  const u64 end = start_ + held_.size();
  if (offset < start_ || offset >= end || (end - offset < least && end < input_.size())) {
    held_ = {};
    start_ = offset;
    held_ = PROF_TRY(input_.read(offset, std::max(2 * least, kReadAhead), buffer_));
  }
  return held_.subspan(offset - start_);
}

}  // namespace prof
