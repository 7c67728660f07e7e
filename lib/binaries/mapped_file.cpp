#include "binaries/mapped_file.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "host/processes.h"
#include "symbols/image_file.h"

namespace prof {
namespace {

// The kernel describes our own mapping of a file as it does anyone's, whatever stat says.
bool maps_as(int fd, const MapRecord& record, const Roots& roots) {
  const Result<MemoryMap> page = MemoryMap::map(page_size(), PROT_NONE, MAP_PRIVATE, fd);
  const Result<std::vector<ProcessMapping>> mappings = read_mappings(roots, ::getpid());
  if (!page || !mappings) return false;
  return std::any_of(mappings->begin(), mappings->end(), [&](const ProcessMapping& mapping) {
    return mapping.start == reinterpret_cast<uintptr_t>(page->bytes().data()) && mapping.inode == record.inode &&
           mapping.device_major == record.device_major && mapping.device_minor == record.device_minor;
  });
}

// ext4 and XFS give a new file the number of one just deleted.
bool is_later_generation(int fd, u32 file_system, const MapRecord& record) {
  if (record.inode_generation == 0 || (file_system != EXT4_SUPER_MAGIC && file_system != XFS_SUPER_MAGIC)) return false;
  std::array<u32, 2> generation{};  // the request says long, and both write an int
  return ::ioctl(fd, FS_IOC_GETVERSION, generation.data()) == 0 &&
         generation[0] != static_cast<u32>(record.inode_generation);
}

bool has_name_of(const std::string& link, std::string_view path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = ::readlink(link.c_str(), target.data(), target.size());
  return length > 0 && base_name(without_deleted_mark({target.data(), static_cast<size_t>(length)})) == base_name(path);
}

}  // namespace

void search_for_mapped_file(const MapRecord& record, const std::string& task, std::span<const ProcessRoots::Root> roots,
                            const std::shared_ptr<const RootDirectory>& host,
                            const std::function<bool(FileCandidate&)>& accept) {
  using Via = FileCandidate::Via;
  const std::string_view path = without_deleted_mark(record.path);
  const auto offer = [&](const Result<Fd>& found, Via via, const std::shared_ptr<const RootDirectory>& root) {
    Result<OpenedFile> file = found ? root->open_found(found->get(), path) : fail(found.error());
    const std::optional<FileStamp> stamp = file ? stamp_of(found->get()) : std::nullopt;
    if (!stamp) return false;
    FileCandidate candidate{std::move(*file), *stamp, via, root};
    return accept(candidate);
  };
  if (!host) return;
  const auto offer_link = [&](const std::string& link) {
    return !task.empty() &&
           offer(open_file(task + link, O_PATH), Via::Process, roots.empty() ? host : roots[0]->directory);
  };
  // This needs privileges, and the mapping must not have been split since.
  if (offer_link(fmt::format("/map_files/{:x}-{:x}", record.start, record.start + record.size))) return;
  const bool is_program = !task.empty() && has_name_of(task + "/exe", path);
  if (is_program && offer_link("/exe")) return;
  for (const ProcessRoots::Root& root : roots) {
    const Via via = root == roots[0] ? Via::OwnRoot : Via::OtherRoot;
    // The kernel's records have the path from the process's root, and procfs has it from the namespace's.
    if (offer(root->directory->find_regular(path), via, root->directory)) return;
    if (!root->prefix.empty() && path.starts_with(root->prefix + '/') &&
        offer(root->directory->find_regular(path.substr(root->prefix.size())), via, root->directory)) {
      return;
    }
  }
  // The program may have been renamed.
  if (!offer(host->find_regular(path), Via::OtherRoot, host) && !is_program) offer_link("/exe");
}

bool is_mapped_inode(const FileCandidate& file, const MapRecord& record, const Roots& roots) {
  struct statfs status {};
  if (record.inode == 0 || ::fstatfs(file.file.fd.get(), &status) != 0) return false;
  const auto file_system = static_cast<u32>(status.f_type);
  if (file.stamp.inode == record.inode && file.stamp.device == makedev(record.device_major, record.device_minor)) {
    return !is_later_generation(file.file.fd.get(), file_system, record);
  }
  // On btrfs, stat gives each subvolume a device of its own. On overlayfs the record may be of the underlying file, and
  // stat may put the layer in the inode number's high bits, or give the number that it had before it was copied up.
  if (file_system != BTRFS_SUPER_MAGIC && file_system != OVERLAYFS_SUPER_MAGIC && !file.file.original) return false;
  constexpr u64 kBelowLayerBits = (u64{1} << 48) - 1;
  const bool same_number = ((file.stamp.inode ^ record.inode) & kBelowLayerBits) == 0;
  if (same_number && file.via != FileCandidate::Via::OtherRoot) return true;
  return !file.file.original && (same_number || file_system == OVERLAYFS_SUPER_MAGIC) &&
         maps_as(file.file.fd.get(), record, roots);
}

bool changed_since(const FileStamp& stamp, u64 mapped_ns, bool pinned) {
  // A time in the future is by a file server's clock, and says nothing.
  if (stamp.changed_ns <= mapped_ns || stamp.changed_ns > clock_ns(CLOCK_REALTIME)) return false;
  return !pinned || stamp.written_ns > mapped_ns;
}

std::optional<MapRecord> reread_as_inode(const MapRecord& record) {
  constexpr u32 kMinorLimit = 1U << 20;
  // The length is the major number, and so decides how much of the rest was kept.
  Buffer fields(record.build_id.begin(), record.build_id.end());
  fields.resize(sizeof record.device_minor + sizeof record.inode);
  MapRecord plain = record;
  plain.build_id = {};
  plain.device_major = static_cast<u32>(record.build_id.size());
  plain.device_minor = load<u32>(fields.data());
  plain.inode = load<u64>(fields.data() + sizeof plain.device_minor);
  return plain.device_minor < kMinorLimit && plain.inode != 0 ? std::optional(plain) : std::nullopt;
}

}  // namespace prof
