#include "symbols/image_file.h"

#include <set>

#include "elf/archive_member.h"
#include "elf/build_id.h"
#include "elf/vdso32.h"
#include "host/file_guard.h"
#include "host/processes.h"
#include "symbols/build_id_cache.h"
#include "symbols/debuginfod.h"

namespace prof {
namespace {

using Refusal = tl::unexpected<NameProblem>;

OpenedElf verified(Result<ElfFile> file, const std::string& path, Bytes build_id,
                   std::shared_ptr<const RootDirectory> root = nullptr) {
  // Only an ELF file has a build-id.
  if (!file) return Refusal(build_id.empty() ? NameProblem::NotElf : NameProblem::FileDiffers);
  if (!build_id.empty() && !same_build_id(build_id, file->build_id())) return Refusal(NameProblem::FileDiffers);
  return NamedElf{std::move(*file), path, std::move(root)};
}

OpenedElf verified(Result<Fd> fd, const std::string& path, Bytes build_id,
                   std::shared_ptr<const RootDirectory> root = nullptr) {
  if (!fd) return Refusal(problem_of(fd.error()));
  return verified(ElfFile::from_descriptor(std::move(*fd)), path, build_id, std::move(root));
}

OpenedElf logged(OpenedElf file, std::string_view place, SearchLog* log) {
  log_place(log, place, file ? NameProblem::None : file.error());
  return file;
}

// Devices are not compared: on overlayfs and btrfs, stat and the kernel's records give different ones. The time matters
// because a rebuilt file often gets the inode number of the one it replaces.
bool shows_replacement(const FileStamp& stamp, const Image& image, const RecordedMachine& machine) {
  return (image.inode != 0 && image.inode != stamp.inode) ||
         (machine.ended_by_ns != 0 && stamp.written_ns > machine.ended_by_ns);
}

Result<Fd> open_file_or_member(const RootDirectory* root, std::string_view path) {
  Result<Fd> file = open_in_root(root, path);
  const size_t separator = path.rfind(kMemberSeparator);
  if (file || separator == path.npos) return file;
  const Fd archive = PROF_TRY(open_in_root(root, path.substr(0, separator)));
  const auto member = member_named(archive.get(), path.substr(separator + kMemberSeparator.size()));
  if (!member) return file;
  return copy_member(archive.get(), *member);
}

// Nothing could show a file to be the one that ran, but what is there may tell why the recorder refused it.
std::optional<NameProblem> why_unidentified(const Image& image, const RootDirectory* root) {
  const std::string path(without_deleted_mark(image.path));
  const OpenedElf there = verified(open_in_root(root, path), path, {});
  return there ? std::nullopt : std::optional(there.error());
}

}  // namespace

std::string_view without_deleted_mark(std::string_view path) {
  constexpr std::string_view kDeleted = " (deleted)";
  return path.substr(0, path.size() - (path.ends_with(kDeleted) ? kDeleted.size() : 0));
}

OpenedElf open_elf(const std::string& path, Bytes build_id) {
  return verified(open_regular_file(path), path, build_id);
}

OpenedElf open_identified(const Image& image, const std::shared_ptr<const RootDirectory>& root) {
  const bool by_hash = image.build_id.empty();
  if (by_hash && image.content_hash == kUnidentifiedFile) return Refusal(NameProblem::FileMissing);
  const std::string path(without_deleted_mark(image.path));
  Result<Fd> fd = open_file_or_member(root.get(), path);
  if (!fd) return Refusal(problem_of(fd.error()));
  if (by_hash && hash_content(fd->get()) != image.content_hash) return Refusal(NameProblem::FileDiffers);
  return verified(std::move(fd), path, image.build_id, root);
}

std::optional<NamedElf> ImageFiles::open_cached(const Image& image, std::string_view entry, SearchLog* log) const {
  for (const std::string& path : cached_paths(options_.build_id_caches, image.build_id, {entry})) {
    OpenedElf file = logged(open_elf(path, image.build_id), path, log);
    if (!file) continue;
    // Its debug link starts from where it ran.
    file->path = without_deleted_mark(image.path);
    return std::move(*file);
  }
  return std::nullopt;
}

OpenedElf ImageFiles::open_vdso(const Image& image) const {
  if (std::optional<NamedElf> cached = open_cached(image, "vdso")) return std::move(*cached);
  if (!machine_.vdso.empty() && !image.build_id.empty()) {
    if (auto stored = verified(ElfFile::from_memory(machine_.vdso), image.path, image.build_id)) return stored;
  }
  if (image.path == "[vdso32]" && origin_.same_kernel) return verified(own_vdso32(), image.path, image.build_id);
  // "[vdso32]" and "[vdsox32]" are other files.
  const bool may_be_ours = !image.build_id.empty() || (origin_.same_kernel && image.path == "[vdso]");
  if (!may_be_ours) return Refusal(origin_.same_kernel ? NameProblem::FileMissing : NameProblem::OtherKernel);
  auto vdso = verified(own_vdso(), image.path, image.build_id);
  if (!vdso && !origin_.same_kernel) return Refusal(NameProblem::OtherKernel);
  return vdso;
}

const std::shared_ptr<const RootDirectory>& ImageFiles::first_root() const {
  if (options_.symfs) return options_.symfs;
  std::call_once(guarded_, [&] {
    guard_ = std::make_shared<FileGuard>(FileGuard::User::Reader);
    Result<RootDirectory> root = RootDirectory::guarded("/proc/self", guard_);
    if (root) host_ = std::make_shared<const RootDirectory>(std::move(*root));
  });
  return host_;
}

OpenedElf ImageFiles::open(const Image& image, SearchLog* log) const {
  OpenedElf binary = search(image, log);
  if (binary) binary->sources.symfs = first_root();
  return binary;
}

OpenedElf ImageFiles::search(const Image& image, SearchLog* log) const {
  if (!image.path.starts_with('/')) return Refusal(NameProblem::FileMissing);
  if (image.build_id.empty() && image.content_hash == 0) return logged(open_by_path_alone(image), image.path, log);
  const std::string path(without_deleted_mark(image.path));
  if (image.build_id.empty() && image.content_hash == kUnidentifiedFile) {
    return logged(Refusal(why_unidentified(image, first_root().get()).value_or(NameProblem::Unverified)), path, log);
  }
  OpenedElf first = logged(open_identified(image, first_root()), path, log);
  if (first) return first;
  if (std::optional<NamedElf> cached = open_cached(image, "elf", log)) return std::move(*cached);
  if (!options_.symfs && origin_.same_host) {
    for (const auto& root : container_roots()) {
      if (OpenedElf file = logged(open_identified(image, root), path + " in a running container", log)) return file;
    }
  }
  if (options_.debuginfod) {
    std::optional<NamedElf> file = options_.debuginfod->fetch_executable(image.build_id);
    log_place(log, "debuginfod", file ? NameProblem::None : NameProblem::FileMissing);
    if (file) return std::move(*file);
  }
  return first;
}

NameProblem ImageFiles::why_not_held(const Image& image) const {
  // Only through a root that the recorder has given, which it has guarded.
  if (!options_.symfs) return NameProblem::FileMissing;
  if (image.build_id.empty() && image.content_hash == kUnidentifiedFile)
    return why_unidentified(image, options_.symfs.get()).value_or(NameProblem::FileMissing);
  const OpenedElf file = open_identified(image, options_.symfs);
  return file ? NameProblem::FileMissing : file.error();
}

// Only other programs' recordings have images that nothing identifies.
OpenedElf ImageFiles::open_by_path_alone(const Image& image) const {
  OpenedElf binary = verified(open_in_root(first_root().get(), image.path), image.path, {}, first_root());
  if (!binary || options_.symfs) return binary;
  const FileStamp stamp = binary->file.stamp().value_or(FileStamp{});
  const bool replaced = shows_replacement(stamp, image, machine_);
  if (origin_.other_architecture || (origin_.same_host && replaced)) return Refusal(NameProblem::FileDiffers);
  // Many machines are called "localhost", and a recording that was never finished does not name its host at all.
  const bool made_here = image.inode == 0 ? origin_.same_host && origin_.same_kernel
                                          : !replaced && (origin_.same_host || machine_.hostname.empty());
  if (!made_here) return Refusal(NameProblem::Unverified);
  return binary;
}

const std::vector<std::shared_ptr<const RootDirectory>>& ImageFiles::container_roots() const {
  std::call_once(listed_, [&] {
    constexpr size_t kMostRoots = 256;
    std::set<RootKey> seen{read_root_key(options_.roots.proc + "/self").value_or(RootKey{})};
    for (const int pid : list_processes(options_.roots)) {
      const std::string task = fmt::format("{}/{}", options_.roots.proc, pid);
      const Result<RootKey> key = read_root_key(task);
      if (!key || !seen.insert(*key).second) continue;
      Result<RootDirectory> root = RootDirectory::guarded(task, guard_);
      if (root) container_roots_.push_back(std::make_shared<RootDirectory>(std::move(*root)));
      if (container_roots_.size() == kMostRoots) break;
    }
  });
  return container_roots_;
}

}  // namespace prof
