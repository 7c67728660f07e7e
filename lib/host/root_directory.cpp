#include "host/root_directory.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/file.h"
#include "base/text.h"
#include "host/file_guard.h"

namespace prof {
namespace {

constexpr int kMostLinks = 40;  // the kernel's limit
constexpr size_t kDeepestWalk = 256;

// Reading one of these can block for ever (kmsg, trace_pipe), consume events, or touch hardware.
bool is_on_pseudo_file_system(int fd) {
  constexpr u32 kConfigfs = 0x62656570;
  constexpr u32 kFuseControl = 0x65735543;
  constexpr u32 kMessageQueues = 0x19800202;
  constexpr auto kPseudo = std::to_array<u32>(
      {PROC_SUPER_MAGIC,  SYSFS_MAGIC,         DEBUGFS_MAGIC,      TRACEFS_MAGIC,       SECURITYFS_MAGIC,
       SELINUX_MAGIC,     SMACK_MAGIC,         CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, RDTGROUP_SUPER_MAGIC,
       BPF_FS_MAGIC,      PSTOREFS_MAGIC,      EFIVARFS_MAGIC,     BINFMTFS_MAGIC,      NSFS_MAGIC,
       XENFS_SUPER_MAGIC, ANON_INODE_FS_MAGIC, kConfigfs,          kFuseControl,        kMessageQueues});
  struct statfs status {};
  return ::fstatfs(fd, &status) != 0 ||
         std::find(kPseudo.begin(), kPseudo.end(), static_cast<u32>(status.f_type)) != kPseudo.end();
}

// `locate(flags)` opens the path. With O_PATH that does nothing to the file, and pins it while we look.
template <typename Locate>
Result<Fd> open_if_regular(const std::string& path, const Locate& locate) {
  constexpr int kReading = O_RDONLY | O_NONBLOCK | O_NOCTTY;  // O_NONBLOCK also refuses to wait for a lease
  const Fd pinned = PROF_TRY(locate(O_PATH));
  struct stat status {};
  if (::fstat(pinned.get(), &status) != 0 || !S_ISREG(status.st_mode) || is_on_pseudo_file_system(pinned.get())) {
    return fail(path + " is not a regular file");
  }
  Result<Fd> file = open_file(fmt::format("/proc/self/fd/{}", pinned.get()), kReading);
  if (!file && file.error().errno_value == ENOENT) file = locate(kReading);  // procfs is not mounted
  if (!file) return fail_errno(file.error().errno_value, "cannot open " + path);
  struct stat opened {};
  if (::fstat(file->get(), &opened) != 0 || opened.st_ino != status.st_ino || opened.st_dev != status.st_dev) {
    return fail(path + " was replaced while it was being opened");
  }
  return file;
}

// The kernel is only ever asked for one name in one directory, and never to follow a link or "..".
// The walk ends at an entry that `may_touch` refuses, if that is given.
Result<Fd> walk_inside(int root, const std::string& path, int flags, const std::function<bool(int)>& may_touch = {}) {
  const auto refuse = [&](int cause) { return fail_errno(cause, "cannot open " + path); };
  std::vector<std::string> ahead;  // the next name is the last
  const auto push = [&](std::string_view text) {
    const std::vector<std::string_view> names = split(text, '/');
    ahead.insert(ahead.end(), names.rbegin(), names.rend());
  };
  if (path.size() >= PATH_MAX) return refuse(ENAMETOOLONG);
  push(path);
  std::vector<Fd> directories;
  const auto here = [&] { return directories.empty() ? root : directories.back().get(); };
  for (int links = 0; !ahead.empty();) {
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (name == ".." && !directories.empty()) directories.pop_back();
    if (name.empty() || name == "." || name == "..") continue;
    Fd entry(::openat(here(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (entry && may_touch && !may_touch(entry.get())) return refuse(EREMOTE);
    struct stat status {};
    if (!entry || ::fstat(entry.get(), &status) != 0) return refuse(errno);
    if (S_ISLNK(status.st_mode)) {
      if (++links > kMostLinks || is_on_pseudo_file_system(entry.get())) return refuse(ELOOP);
      std::array<char, PATH_MAX> target{};
      const ssize_t length = ::readlinkat(entry.get(), "", target.data(), target.size());
      if (length <= 0) return refuse(ENOENT);
      if (target[0] == '/') directories.clear();
      push({target.data(), static_cast<size_t>(length)});
    } else if (ahead.empty()) {
      if (flags == O_PATH) return entry;
      return open_file(name, flags | O_NOFOLLOW, 0, here());
    } else {
      if (!S_ISDIR(status.st_mode)) return refuse(ENOTDIR);
      if (directories.size() == kDeepestWalk) return refuse(ENAMETOOLONG);
      directories.push_back(std::move(entry));
    }
  }
  return open_file(".", flags, 0, here());
}

// From what the kernel remembers, without a request to the file system.
bool recall_status(int directory, const std::string& path, struct statx& status) {
  return ::statx(directory, path.c_str(), AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) == 0;
}

bool is_usable_path(std::string_view path) { return !path.empty() && path.find('\0') == std::string_view::npos; }

}  // namespace

Result<Fd> open_regular_file(const std::string& path) {
  return open_if_regular(path, [&](int flags) { return open_file(path, flags); });
}

Result<RootDirectory> RootDirectory::open(const std::string& path, Resolver resolver) {
  RootDirectory root;
  root.directory_ = PROF_TRY(open_file(path, O_PATH | O_DIRECTORY));
  root.resolver_ = resolver;
  return root;
}

Result<RootDirectory> RootDirectory::guarded(const std::string& task, std::shared_ptr<FileGuard> guard) {
  RootDirectory root = PROF_TRY(open(task + "/root"));
  root.mounts_ = std::make_shared<MountTable>(PROF_TRY(open_file(task + "/mountinfo")));
  root.guard_ = std::move(guard);
  root.learn_mount();
  return root;
}

void RootDirectory::learn_mount() {
  if (guard_ && !guard_->remote_mount(directory_.get(), *mounts_)) local_mount_ = mount_id_of(directory_.get());
}

Result<Fd> RootDirectory::open_regular(std::string_view path) const {
  if (guard_) return std::move(PROF_TRY(open_found(PROF_TRY(find_regular(path)).get(), path)).fd);
  const std::string text(path);
  if (!is_usable_path(text)) return fail_errno(ENOENT, "cannot open " + text);
  return open_if_regular(text, [&](int flags) { return locate(text, flags); });
}

Result<Fd> RootDirectory::find_regular(std::string_view path) const {
  const std::string text(path);
  if (!is_usable_path(text)) return fail_errno(ENOENT, "cannot open " + text);
  Fd found = PROF_TRY(locate_guarded(text));
  struct statx status {};
  if (!recall_status(found.get(), "", status) || !S_ISREG(status.stx_mode))
    return fail(text + " is not a regular file");
  return found;
}

Result<OpenedFile> RootDirectory::open_found(int found, std::string_view path) const {
  const std::string link = fmt::format("/proc/self/fd/{}", found);
  const auto open = [&] {
    return open_if_regular(std::string(path), [&](int flags) { return open_file(link, flags); });
  };
  const auto remote =
      guard_ && mount_id_of(found) != local_mount_ ? guard_->remote_mount(found, *mounts_) : std::nullopt;
  if (!remote) return OpenedFile{PROF_TRY(open())};
  Fd original = PROF_TRY(open_file(link, O_PATH));
  Fd copy = PROF_TRY(guard_->fetch(*remote, found, open, path));
  return OpenedFile{std::move(copy), std::move(original)};
}

Result<RootDirectory> RootDirectory::below(const std::string& path) const {
  RootDirectory inner;
  inner.directory_ = PROF_TRY(locate_guarded(path + "/."));
  inner.resolver_ = resolver_;
  inner.guard_ = guard_;
  inner.mounts_ = mounts_;
  inner.learn_mount();
  return inner;
}

// The kernel's own resolver cannot be told to stop where a local file system ends.
Result<Fd> RootDirectory::locate_guarded(const std::string& path) const {
  if (!guard_) return locate(path, O_PATH);
  std::optional<FileGuard::Remote> remote;
  u64 known_local = local_mount_;
  const auto is_local = [&](int fd) {
    const u64 mount = mount_id_of(fd);
    if (std::exchange(known_local, mount) != mount) remote = guard_->remote_mount(fd, *mounts_);
    return !remote;
  };
  if (local_mount_ != 0 || is_local(directory_.get())) {
    Result<Fd> found = walk_inside(directory_.get(), path, O_PATH, is_local);
    if (!remote) return found;
  }
  return guard_->find(*remote, directory_.get(), [&] { return locate(path, O_PATH); });
}

Result<Fd> RootDirectory::locate(const std::string& path, int flags) const {
  if (resolver_ == Resolver::Kernel) {
    const open_how how{.flags = static_cast<u64>(flags | O_CLOEXEC),
                       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    Fd fd(static_cast<int>(::syscall(SYS_openat2, directory_.get(), path.c_str(), &how, sizeof how)));
    if (fd) return fd;
    // EPERM is an old seccomp filter's answer. EAGAIN means that something, anywhere, was renamed during a "..".
    const int cause = errno;
    if (cause != ENOSYS && cause != EPERM && cause != EAGAIN) return fail_errno(cause, "cannot open " + path);
  }
  return walk_inside(directory_.get(), path, flags);
}

Result<RootKey> read_root_key(const std::string& task) {
  struct statx root {};
  struct stat space {};
  if (!recall_status(AT_FDCWD, task + "/root", root) || ::stat((task + "/ns/mnt").c_str(), &space) != 0) {
    return fail_errno(errno, "cannot find a process's root directory");
  }
  return RootKey{space.st_ino, makedev(root.stx_dev_major, root.stx_dev_minor), root.stx_ino};
}

}  // namespace prof
