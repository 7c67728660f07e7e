#include "host/file_guard.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

// Meanwhile samples wait in their lanes' buffers.
constexpr int kLongestSilenceMs = 1000;
constexpr u64 kLongestFetchNs = 4 * kNsPerSecond;
constexpr int kReadersPatienceMs = 3000;
constexpr u64 kShunnedNs = 60 * kNsPerSecond;
constexpr u64 kLargestFetch = u64{512} << 20;
constexpr size_t kMostHelpers = 64;
constexpr size_t kMostGuardNotices = 20;

// An errno, and a descriptor if there is one.
struct HelperReply {
  int cause = 0;
  iovec data{&cause, sizeof cause};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

void send_reply(int socket, const Result<Fd>& result) {
  HelperReply reply;
  if (!result) reply.cause = result.error().errno_value != 0 ? result.error().errno_value : EINVAL;
  if (const int fd = result ? result->get() : -1; fd >= 0) {
    cmsghdr* header = CMSG_FIRSTHDR(&reply.message);
    header->cmsg_len = CMSG_LEN(sizeof fd);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  } else {
    reply.message.msg_controllen = 0;
  }
  ::sendmsg(socket, &reply.message, MSG_NOSIGNAL);
}

Result<Fd> receive_reply(int socket) {
  HelperReply reply;
  if (::recvmsg(socket, &reply.message, MSG_CMSG_CLOEXEC) <= 0) reply.cause = EIO;
  if (reply.cause != 0) return fail_errno(reply.cause, "it cannot be read");
  const cmsghdr* header = CMSG_FIRSTHDR(&reply.message);
  return header == nullptr ? Fd() : Fd(load<int>(CMSG_DATA(header)));
}

// Whoever reads prof's output waits until every copy of that descriptor is closed.
void close_all_but(std::array<int, 3> kept) {
  for (const std::string& name : list_directory("/proc/self/fd").value_or(std::vector<std::string>())) {
    const auto fd = static_cast<int>(parse_i64(name).value_or(-1));
    if (std::ranges::count(kept, fd) == 0) ::close(fd);
  }
}

bool await_reply(int socket, int growing, int silence_ms) {
  const u64 deadline_ns = monotonic_ns() + kLongestFetchNs;
  struct stat status {};
  for (off_t size = 0; monotonic_ns() < deadline_ns; size = status.st_size) {
    pollfd reply{socket, POLLIN, 0};
    if (TEMP_FAILURE_RETRY(::poll(&reply, 1, silence_ms)) > 0) return true;
    if (growing < 0 || ::fstat(growing, &status) != 0 || status.st_size == size) break;
  }
  return false;
}

Status fetch_content(int from, int to) {
  struct stat status {};
  if (::fstat(from, &status) != 0) return fail_errno(errno, "cannot read");
  const auto size = static_cast<u64>(status.st_size);
  if (size > kLargestFetch) return fail_errno(EFBIG, "cannot read");
  Buffer piece(size_t{128} << 10);
  for (u64 offset = 0; offset < size; offset += piece.size()) {
    PROF_TRY(write_all(to, Bytes(piece).first(PROF_TRY(read_at(from, offset, piece)))));
  }
  return {};
}

}  // namespace

FileGuard::FileGuard(User user) : user_(user), own_mounts_(open_file("/proc/self/mountinfo").value_or(Fd())) {
  // prof cannot run without its own root, whatever that is. No table lists the mount that memfds are on.
  trusted_.insert(mount_id_of(open_file("/", O_PATH).value_or(Fd()).get()));
  trusted_.insert(mount_id_of(Fd(::memfd_create("prof", MFD_CLOEXEC)).get()));
}

std::optional<FileGuard::Remote> FileGuard::remote_mount(int fd, MountTable& mounts) {
  const u64 id = mount_id_of(fd);
  if (trusted_.contains(id)) return std::nullopt;
  std::optional<Remote> mount = mounts.find(id);
  if (!mount) mount = own_mounts_.find(id);
  if (mount) {
    // Container images that are fetched on demand are overlays of FUSE mounts.
    const bool remote_below =
        !mount->layers.empty() && (own_mounts_.any_is_remote(mount->layers) || mounts.any_is_remote(mount->layers));
    return mount->local && !remote_below ? std::nullopt : mount;
  }
  mount = Remote{.device = std::to_string(id)};
  const Result<Fd> local = run_helper(*mount, fd, -1, [fd]() -> Result<Fd> {
    struct statfs status {};
    if (::fstatfs(fd, &status) == 0 && is_local_file_system(static_cast<u32>(status.f_type))) return Fd();
    return fail_errno(EREMOTE, "it is not local");
  });
  return local ? std::nullopt : mount;
}

Result<Fd> FileGuard::find(const Remote& mount, int needed, const std::function<Result<Fd>()>& find) {
  return run_helper(mount, needed, -1, find);
}

Result<Fd> FileGuard::fetch(const Remote& mount, int needed, const std::function<Result<Fd>()>& open,
                            std::string_view path) {
  if (user_ == User::Reader) {
    PROF_TRY(run_helper(mount, needed, -1, [&]() -> Result<Fd> {
      std::array<u8, 1> first{};
      PROF_TRY(read_at(PROF_TRY(open()).get(), 0, first));
      return Fd();
    }));
    return open();
  }
  Fd copy(::memfd_create("prof-copy", MFD_CLOEXEC));
  if (!copy) return fail_errno(errno, "it cannot be copied");
  const Result<Fd> copied = run_helper(mount, needed, copy.get(), [&]() -> Result<Fd> {
    // Closing it is a request too, so that is left until after the reply.
    PROF_TRY(fetch_content(PROF_TRY(open()).release(), copy.get()));
    return Fd();
  });
  if (copied) return copy;
  if (copied.error().errno_value == EFBIG) {
    note(make_notice(NoticeKind::RemoteFileTooLarge, {printable(path), kLargestFetch}));
  }
  return fail(copied.error());
}

bool FileGuard::is_shunned(const Remote& mount) {
  reap();
  const std::lock_guard lock(mutex_);
  std::erase_if(shunned_until_ns_, [](const auto& entry) { return entry.second < monotonic_ns(); });
  return helpers_.size() >= kMostHelpers || shunned_until_ns_.contains(mount.device) ||
         std::ranges::any_of(helpers_, [&](const auto& helper) { return helper.second == mount.device; });
}

Result<Fd> FileGuard::run_helper(const Remote& mount, int needed, int growing,
                                 const std::function<Result<Fd>()>& work) {
  const auto silent = [] { return fail_errno(ETIMEDOUT, "its file system does not answer"); };
  if (is_shunned(mount)) return silent();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno(errno, "cannot start a process to read it");
  }
  const Fd ours(ends[0]);
  Fd theirs(ends[1]);
  const int pid = ::fork();
  if (pid < 0) return fail_errno(errno, "cannot start a process to read it");
  if (pid == 0) {
    ::prctl(PR_SET_NAME, "prof-fetch");
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_all_but({theirs.get(), needed, growing});
    try {
      if (::chdir("/") == 0) send_reply(theirs.get(), work());
    } catch (const std::bad_alloc&) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  theirs.reset();
  const bool answered =
      await_reply(ours.get(), growing, user_ == User::Reader ? kReadersPatienceMs : kLongestSilenceMs);
  ::kill(pid, SIGKILL);
  {
    const std::lock_guard lock(mutex_);
    helpers_[pid] = answered ? "" : mount.device;
    if (!answered) shunned_until_ns_[mount.device] = monotonic_ns() + kShunnedNs;
  }
  if (answered) return receive_reply(ours.get());
  note(make_notice(NoticeKind::FileSystemSilent, {printable(mount.type), printable(mount.directory)}));
  return silent();
}

void FileGuard::reap() {
  const std::lock_guard lock(mutex_);
  std::erase_if(helpers_, [](const auto& helper) { return ::waitpid(helper.first, nullptr, WNOHANG) != 0; });
}

void FileGuard::note(Notice notice) {
  const std::lock_guard lock(mutex_);
  if (told_.size() < kMostGuardNotices && told_.insert(notice.message).second) notices_.push_back(std::move(notice));
}

std::vector<Notice> FileGuard::take_notices() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notices_, {});
}

}  // namespace prof
