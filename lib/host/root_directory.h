// A directory that stands for "/", such as a container's. No path or symbolic link leads out of it.
#pragma once

#include <memory>

#include "base/fd.h"

namespace prof {

class FileGuard;
class MountTable;

struct OpenedFile {
  Fd fd;
  Fd original;  // with O_PATH, if `fd` is of a copy
};

// For reading. Anything but a regular file is refused without being opened, since opening a FIFO blocks and opening a
// device can act on it. So are the files of procfs, sysfs and their kin, which only claim to be regular.
// The path is the caller's own, and may be one of procfs's links to an open file.
Result<Fd> open_regular_file(const std::string& path);

class RootDirectory {
 public:
  // Who resolves paths. A walk takes over by itself where the kernel has no openat2.
  enum class Resolver : u8 { Kernel, Walk };

  // "/proc/PID/root", "/", or a directory given to --symfs.
  static Result<RootDirectory> open(const std::string& path, Resolver resolver = Resolver::Kernel);

  // The root of `task`, which is "/proc/PID". Nothing that is done through it waits long for a file system. It keeps
  // the mount namespace in being, without which the directory would lose everything that is mounted below it.
  static Result<RootDirectory> guarded(const std::string& task, std::shared_ptr<FileGuard> guard);

  // As open_regular_file, but procfs's links to open files and directories are refused too.
  Result<Fd> open_regular(std::string_view path) const;
  // The same in two steps. The first gives an O_PATH descriptor; the second takes any, and `path` is for messages.
  Result<Fd> find_regular(std::string_view path) const;
  Result<OpenedFile> open_found(int found, std::string_view path) const;
  // A directory inside, as a root of its own.
  Result<RootDirectory> below(const std::string& path) const;
  // Whether every look inside costs a helper process.
  bool is_remote() const { return guard_ && local_mount_ == 0; }

 private:
  Result<Fd> locate(const std::string& path, int flags) const;
  Result<Fd> locate_guarded(const std::string& path) const;
  void learn_mount();

  Fd directory_;
  Resolver resolver_ = Resolver::Kernel;
  std::shared_ptr<FileGuard> guard_;  // null where waiting does no harm
  std::shared_ptr<MountTable> mounts_;
  u64 local_mount_ = 0;  // that the directory is on
};

// Tells processes' root directories apart. The numbers may be reused once the namespace has gone.
struct RootKey {
  u64 mount_namespace = 0;
  u64 device = 0;
  u64 inode = 0;
  auto operator<=>(const RootKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// `task` is "/proc/PID". It fails when the task has exited, or is closed to this user.
Result<RootKey> read_root_key(const std::string& task);

}  // namespace prof
