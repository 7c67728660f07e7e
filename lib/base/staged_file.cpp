#include "base/staged_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

namespace prof {
namespace {

constexpr size_t kLongestNameKept = 200;
constexpr size_t kCopyPiece = 256 << 10;

// A network file system reports a failed write only when a descriptor is closed.
Status check_written(int fd) { return ::close(::dup(fd)) == 0 ? Status() : fail_errno(errno, "cannot write"); }

// False if a rename would change more of the file at `path` than its content.
bool take_over_attributes(int staged, const std::string& path) {
  struct stat old {};
  return ::lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode) && old.st_nlink == 1 &&
         ::fchown(staged, old.st_uid, old.st_gid) == 0 && ::fchmod(staged, old.st_mode & ACCESSPERMS) == 0;
}

}  // namespace

std::string hidden_name_beside(const std::string& path, std::string_view suffix) {
  const size_t name = path.rfind('/') + 1;
  return fmt::format("{}.{}.{}", path.substr(0, name), path.substr(name, kLongestNameKept), suffix);
}

bool names_file(const std::string& path, int fd) {
  struct stat named {};
  struct stat opened {};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

bool names_a_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

Result<StagedFile> StagedFile::beside(const std::string& path) {
  std::string name = hidden_name_beside(path, "XXXXXX");
  Fd fd(::mkostemp(name.data(), O_CLOEXEC));
  if (!fd) return fail_errno(errno, "cannot make a file");
  return StagedFile(std::move(fd), std::move(name));
}

StagedFile::StagedFile(StagedFile&& other) noexcept : fd_(std::move(other.fd_)), hidden_name_(other.keep()) {}

StagedFile& StagedFile::operator=(StagedFile&& other) noexcept {
  fd_ = std::move(other.fd_);
  std::swap(hidden_name_, other.hidden_name_);
  return *this;
}

StagedFile::~StagedFile() {
  if (!hidden_name_.empty()) ::unlink(hidden_name_.c_str());
}

Status StagedFile::rename_to(const std::string& path) {
  if (::rename(hidden_name_.c_str(), path.c_str()) != 0) return fail_errno(errno, "cannot rename");
  hidden_name_.clear();
  return {};
}

Status copy_content(int from, int to) {
  struct stat status {};
  if (::fstat(from, &status) != 0) return fail_errno(errno, "cannot read");
  if (status.st_size != 0 && ::fallocate(to, FALLOC_FL_KEEP_SIZE, 0, status.st_size) != 0 && errno != EOPNOTSUPP)
    return fail_errno(errno, "cannot write");
  Buffer piece(kCopyPiece);
  u64 offset = 0;
  while (const size_t size = PROF_TRY(read_at(from, offset, piece))) {
    PROF_TRY(write_at(to, offset, Bytes(piece).first(size)));
    offset += size;
  }
  if (::ftruncate(to, static_cast<off_t>(offset)) != 0) return fail_errno(errno, "cannot write");
  return check_written(to);
}

Result<ResultFile> ResultFile::create(const std::string& path) {
  ResultFile file(path);
  struct stat status {};
  if (path.empty() || ::lstat(path.c_str(), &status) == 0) {
    // So the kernel decides whether this user may write the file, and follow a link to it.
    const bool direct = names_a_descriptor(path);
    file.existing_ = PROF_TRY(open_file(path, O_WRONLY | O_CREAT | O_NOCTTY | (direct ? O_TRUNC : 0), 0600));
    if (direct || ::fstat(file.existing_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return file;
  }
  Result<StagedFile> staged = StagedFile::beside(path);
  if (staged) {
    file.staged_ = std::move(*staged);
  } else if (file.existing_) {
    file.in_memory_ = Fd(::memfd_create("result", MFD_CLOEXEC));
  }
  if (!file.staged_ && !file.in_memory_) return fail_errno(staged.error().errno_value, "cannot write " + path);
  return file;
}

int ResultFile::fd() const { return staged_ ? staged_->fd() : (in_memory_ ? in_memory_ : existing_).get(); }

Status ResultFile::put_in_place() {
  PROF_TRY(check_written(fd()));
  if (fd() == existing_.get()) return {};
  if (staged_ && !existing_) return staged_->rename_to(path_);
  // The rename fails for a file that is a mount point, as one that a container was given is.
  if (staged_ && take_over_attributes(fd(), path_) && staged_->rename_to(path_)) return {};
  return copy_content(fd(), existing_.get());
}

Status ResultFile::commit() {
  const Status placed = put_in_place();
  return placed ? placed : fail_errno(placed.error().errno_value, "cannot write " + path_);
}

}  // namespace prof
