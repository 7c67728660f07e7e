// Tells, without asking a file system anything, whether it depends on a server or a daemon, which may never answer.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/fd.h"

namespace prof {

// The number of the mount that a descriptor is on, which is unique while that lasts. 0 if unknown.
u64 mount_id_of(int fd);
// From statfs's f_type.
bool is_local_file_system(u32 magic);

// One process's mounts, kept up to date. It keeps the mount namespace in being. Several threads may use it at once.
class MountTable {
 public:
  struct Entry {
    bool local = false;
    std::string device;  // the same wherever the file system is mounted
    std::string directory;
    std::string type;
    std::vector<std::string> layers;  // of an overlay: the lower directories, as its maker saw them
  };

  // Takes /proc/PID/mountinfo.
  explicit MountTable(Fd listing) : listing_(std::move(listing)) {}

  // Mounts that have been detached are not listed, nor is the one that a chroot is somewhere inside.
  std::optional<Entry> find(u64 id);
  // Whether the deepest mount above one of these absolute paths is not local. The root is taken to be.
  bool any_is_remote(std::span<const std::string> paths);

 private:
  void update();

  const Fd listing_;
  std::mutex mutex_;
  std::unordered_map<u64, Entry> entries_;
};

}  // namespace prof
