#include "symbols/image_file.h"

#include <sys/stat.h>

#include "symbols/build_id.h"

namespace prof {
namespace {

using Refusal = tl::unexpected<NameProblem>;

OpenedElf verified(Result<ElfFile> file, const std::string& path, Bytes build_id) {
  if (!file) return Refusal(problem_of(file.error()));
  if (!build_id.empty() && !same_build_id(build_id, file->build_id())) return Refusal(NameProblem::FileDiffers);
  return NamedElf{std::move(*file), path};
}

// For an image with no build-id. Devices are not compared: on overlayfs and btrfs, stat and the kernel's records give
// different ones. The time matters because a rebuilt file often gets the inode number of the one it replaces.
bool shows_replacement(int fd, const Image& image, const RecordedMachine& machine, const Origin& origin) {
  struct stat status {};
  if (origin.other_architecture || ::fstat(fd, &status) != 0) return true;
  if (!origin.same_host) return false;
  const u64 written_ns = status.st_mtim.tv_sec * kNsPerSecond + status.st_mtim.tv_nsec;
  return (image.inode != 0 && image.inode != status.st_ino) ||
         (machine.ended_by_ns != 0 && written_ns > machine.ended_by_ns);
}

}  // namespace

NameProblem problem_of(const Error& error) {
  return error.errno_value == ENOENT || error.errno_value == ENOTDIR ? NameProblem::FileMissing
                                                                     : NameProblem::Unreadable;
}

OpenedElf open_elf(const std::string& path, Bytes build_id) {
  return verified(open_regular_file(path).and_then(ElfFile::from_descriptor), path, build_id);
}

OpenedElf open_mapped_file(const Image& image, const RecordedMachine& machine, const Origin& origin) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (!image.path.starts_with('/')) return Refusal(NameProblem::FileMissing);
  if (!image.build_id.empty()) {
    // An upgrade may have put back the same file.
    const size_t length = image.path.size() - (image.path.ends_with(kDeleted) ? kDeleted.size() : 0);
    return open_elf(image.path.substr(0, length), image.build_id);
  }
  auto fd = open_regular_file(image.path);
  if (!fd) return Refusal(problem_of(fd.error()));
  if (shows_replacement(fd->get(), image, machine, origin)) return Refusal(NameProblem::FileDiffers);
  return verified(ElfFile::from_descriptor(std::move(*fd)), image.path, {});
}

OpenedElf open_vdso(const Image& image, const Origin& origin) {
  // "[vdso32]" and "[vdsox32]" are other files.
  const bool may_be_ours = !image.build_id.empty() || (origin.same_kernel && image.path == "[vdso]");
  if (!may_be_ours) return Refusal(origin.same_kernel ? NameProblem::FileMissing : NameProblem::OtherKernel);
  auto vdso = verified(own_vdso(), image.path, image.build_id);
  if (!vdso && !origin.same_kernel) return Refusal(NameProblem::OtherKernel);
  return vdso;
}

}  // namespace prof
