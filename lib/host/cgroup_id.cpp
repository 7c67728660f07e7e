#include "host/cgroup_id.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

namespace prof {

std::optional<u64> cgroup_id_at(const std::string& directory) {
  struct stat status {};
  if (::stat(directory.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return std::nullopt;
  // Before Linux 5.5 inode numbers are reused, and only the handle tells a new cgroup from an old one.
  alignas(file_handle) std::array<u8, sizeof(file_handle) + sizeof(u64)> storage{};
  auto* handle = reinterpret_cast<file_handle*>(storage.data());
  handle->handle_bytes = sizeof(u64);
  int mount_id = 0;
  if (::name_to_handle_at(AT_FDCWD, directory.c_str(), handle, &mount_id, 0) != 0) return status.st_ino;
  return load<u64>(storage.data() + sizeof(file_handle));
}

}  // namespace prof
