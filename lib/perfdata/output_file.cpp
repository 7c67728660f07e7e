#include "perfdata/output_file.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/file.h"
#include "base/staged_file.h"
#include "base/text.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr const char* kChooseAnother = "name another file with -o";
constexpr size_t kOpeningSize = 4096;

bool held_by_recorder(const std::string& path) {
  const Result<Fd> fd = open_file(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  return fd && ::flock(fd->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// Holds a name until the recording, which is locked too, has taken it. A killed recorder's lock file is used again.
class NameClaim {
 public:
  NameClaim() = default;
  NameClaim(const NameClaim&) = delete;
  NameClaim& operator=(const NameClaim&) = delete;
  ~NameClaim() { release(); }

  // False if another recorder has it. Where nothing can be locked, OutputFile::confirm() finds a clash.
  bool take(const std::string& path) {
    name_ = hidden_name_beside(path, "lock");
    while (Result<Fd> fd = open_file(name_, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600)) {
      if (::flock(fd->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
      // Its last holder may have removed it between the open and the lock.
      if (!names_file(name_, fd->get())) continue;
      fd_ = std::move(*fd);
      break;
    }
    return !held_by_recorder(path);
  }

  void release() {
    if (fd_) ::unlink(name_.c_str());
    fd_.reset();
  }

 private:
  std::string name_;
  Fd fd_;
};

// What follows the header, which alone is ever written twice.
Buffer read_opening(int fd, size_t size) {
  Buffer bytes(size);
  bytes.resize(read_at(fd, sizeof(FileHeader), bytes).value_or(0));
  return bytes;
}

std::optional<std::string> present_name(int fd) {
  std::error_code error;
  std::string name = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd), error);
  // NFS renames a removed file that is open, and removes it at the close.
  if (!names_file(name, fd) || base_name(name).starts_with(".nfs")) return std::nullopt;
  return name;
}

// Into a new file, whose name may be a pattern for mkstemp. Gives the name.
Result<std::string> copy_to_new_file(int from, std::string name, bool is_pattern) {
  const Fd to(is_pattern ? ::mkostemp(name.data(), O_CLOEXEC)
                         : ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!to) return fail_errno(errno, "cannot write it again");
  const Status copied = copy_content(from, to.get());
  if (copied) return name;
  ::unlink(name.c_str());
  return fail_errno(copied.error().errno_value, "cannot write it again");
}

}  // namespace

struct OutputFile::State {
  Fd stream;
  Fd adopted;
  NameClaim claim;
  std::optional<StagedFile> file;
  Buffer opening;  // as it was when the file was published
};

OutputFile::OutputFile(std::unique_ptr<State> state, std::string path)
    : state_(std::move(state)),
      path_(std::move(path)),
      fd_(state_->file ? state_->file->fd() : (state_->adopted ? state_->adopted : state_->stream).get()),
      stream_(!state_->file && !state_->adopted) {}

OutputFile::OutputFile(OutputFile&& other) noexcept = default;
OutputFile::~OutputFile() = default;

Result<OutputFile> OutputFile::create(const std::string& path) {
  auto state = std::make_unique<State>();
  if (path == "-") {
    if (::isatty(STDOUT_FILENO)) return fail_usage("a recording cannot go to a terminal", "redirect standard output");
    state->stream = Fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    return OutputFile(std::move(state), "standard output");
  }
  const std::string action = fmt::format("cannot write {}", path);
  struct stat status {};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (path.empty() || (exists && S_ISDIR(status.st_mode))) return fail_errno(EISDIR, action, kChooseAnother);
  if (exists && S_ISBLK(status.st_mode)) return fail(action + ": it is a block device", kChooseAnother);
  if (exists && (!S_ISREG(status.st_mode) || names_a_descriptor(path))) {
    state->stream = PROF_TRY(open_file(path, O_WRONLY | O_TRUNC | O_NOCTTY));
    return OutputFile(std::move(state), path);
  }
  if (!state->claim.take(path)) return fail({action + ": another prof is recording into it", kChooseAnother, EBUSY});

  Result<StagedFile> file = StagedFile::beside(path);
  if (!file) return fail_errno(file.error().errno_value, action, kChooseAnother);
  ::flock(file->fd(), LOCK_EX | LOCK_NB);
  state->file = std::move(*file);
  return OutputFile(std::move(state), path);
}

OutputFile OutputFile::adopt(Fd file, std::string path) {
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  auto state = std::make_unique<State>();
  state->adopted = std::move(file);
  return {std::move(state), std::move(path)};
}

Status OutputFile::sync() const {
  if (::fdatasync(fd_) == 0 || errno == EINVAL) return {};
  const int error = errno;
  return fail_errno(error, fmt::format("cannot write {}", path_));
}

Status OutputFile::publish() {
  std::optional<StagedFile>& file = state_->file;
  if (!file || file->hidden_name().empty()) return {};
  state_->opening = read_opening(fd_, kOpeningSize);
  const std::string old = path_ + ".old";
  struct stat status {};
  const bool worth_keeping = ::lstat(path_.c_str(), &status) == 0 && status.st_size != 0;
  const bool kept = !worth_keeping || ::rename(path_.c_str(), old.c_str()) == 0;
  const Status named = kept ? file->rename_to(path_) : fail_errno(errno, "cannot rename");
  state_->claim.release();
  // The command, which is running by now, may have emptied the directory. Then confirm() writes the file again.
  if (named || named.error().errno_value == ENOENT) {
    file->keep();
    return {};
  }
  const std::string wanted = std::exchange(path_, file->keep());
  return fail_errno(named.error().errno_value,
                    kept ? fmt::format("cannot name the recording {}", wanted)
                         : fmt::format("cannot keep the last recording as {}", old),
                    fmt::format("the new recording is {}", path_));
}

Result<std::optional<Notice>> OutputFile::confirm() {
  if (stream_) return std::nullopt;
  if (read_opening(fd_, state_->opening.size()) != state_->opening) {
    return fail(fmt::format("another program wrote into {} during the run, so the recording is damaged", path_),
                kChooseAnother);
  }
  if (names_file(path_, fd_)) return std::nullopt;
  const std::string asked = path_;
  if (std::optional<std::string> moved = present_name(fd_)) {
    path_ = std::move(*moved);
    return Notice{fmt::format("{} was moved during the run, and is now {}", asked, printable(path_))};
  }
  const Result<std::string> again = copy_to_new_file(fd_, asked, false);
  if (again) return Notice{fmt::format("{} was removed during the run, and has been written again", asked)};

  const std::string problem = again.error().errno_value == EEXIST
                                  ? fmt::format("{} was replaced during the run", asked)
                                  : fmt::format("{} was removed during the run: {}", asked, again.error().message);
  const std::string name(base_name(asked));
  for (const std::string& stem : {asked, name, "/var/tmp/" + name}) {
    Result<std::string> saved = copy_to_new_file(fd_, stem + ".XXXXXX", true);
    if (!saved) continue;
    path_ = std::move(*saved);
    return fail(problem, fmt::format("the whole recording is in {}", path_));
  }
  return fail(problem, "the recording is lost, as neither the working directory nor /var/tmp would take it");
}

}  // namespace prof
