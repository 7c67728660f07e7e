#include "host/mount_table.h"

#include <linux/magic.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "host/memory.h"

namespace prof {
namespace {

struct FileSystemKind {
  std::string_view name;
  u32 magic;
};

// Any other may be a network's, or FUSE.
constexpr FileSystemKind kLocalKinds[] = {
    {"ext2", EXT4_SUPER_MAGIC},   {"ext3", EXT4_SUPER_MAGIC},      {"ext4", EXT4_SUPER_MAGIC},
    {"xfs", XFS_SUPER_MAGIC},     {"btrfs", BTRFS_SUPER_MAGIC},    {"f2fs", F2FS_SUPER_MAGIC},
    {"zfs", 0x2fc12fc1},          {"bcachefs", 0xca451a4e},        {"vfat", MSDOS_SUPER_MAGIC},
    {"squashfs", SQUASHFS_MAGIC}, {"erofs", EROFS_SUPER_MAGIC_V1}, {"overlay", OVERLAYFS_SUPER_MAGIC},
    {"tmpfs", TMPFS_MAGIC},       {"devtmpfs", TMPFS_MAGIC},       {"rootfs", TMPFS_MAGIC},
    {"ramfs", RAMFS_MAGIC},       {"hugetlbfs", HUGETLBFS_MAGIC},  {"proc", PROC_SUPER_MAGIC},
    {"sysfs", SYSFS_MAGIC}};

std::vector<std::string> overlay_layers(std::string_view options) {
  std::vector<std::string> layers;
  for (const std::string_view option : split(options, ',')) {
    if (!option.starts_with("lowerdir")) continue;
    for (const std::string_view layer : split(option.substr(option.find('=') + 1), ':')) layers.emplace_back(layer);
  }
  return layers;
}

}  // namespace

// statx would say too, but some network file systems ask their server whatever its flags are.
u64 mount_id_of(int fd) {
  return find_figure(read_figures(fmt::format("/proc/self/fdinfo/{}", fd)), "mnt_id").value_or(0);
}

bool is_local_file_system(u32 magic) { return std::ranges::count(kLocalKinds, magic, &FileSystemKind::magic) != 0; }

void MountTable::update() {
  pollfd changed{listing_.get(), POLLPRI, 0};
  if (::poll(&changed, 1, 0) == 0 && !entries_.empty()) return;
  entries_.clear();
  ::lseek(listing_.get(), 0, SEEK_SET);
  const std::string text = read_to_end(listing_.get()).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    // id parent device root directory options [tag...] - type source options
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const auto dash = std::find(fields.begin() + 6, fields.end(), "-");
    if (fields.end() - dash < 4) continue;
    entries_[parse_u64(fields[0]).value_or(0)] = {std::ranges::count(kLocalKinds, dash[1], &FileSystemKind::name) != 0,
                                                  std::string(fields[2]), std::string(fields[4]), std::string(dash[1]),
                                                  overlay_layers(dash[1] == "overlay" ? dash[3] : "")};
  }
}

std::optional<MountTable::Entry> MountTable::find(u64 id) {
  const std::lock_guard lock(mutex_);
  update();
  const auto found = entries_.find(id);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

bool MountTable::any_is_remote(std::span<const std::string> paths) {
  const std::lock_guard lock(mutex_);
  update();
  return std::ranges::any_of(paths, [&](const std::string& path) {
    const Entry* deepest = nullptr;
    for (const auto& [id, entry] : entries_) {
      const size_t length = entry.directory.size();
      if (!path.starts_with(entry.directory) || (path.size() > length && path[length] != '/')) continue;
      if (deepest == nullptr || length > deepest->directory.size()) deepest = &entry;
    }
    return deepest != nullptr && !deepest->local;
  });
}

}  // namespace prof
