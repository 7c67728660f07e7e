// Opening the file behind an image, and only if it is the one that ran.
#pragma once

#include <mutex>

#include "symbols/debug_file.h"
#include "symbols/origin.h"

namespace prof {

using OpenedElf = tl::expected<NamedElf, NameProblem>;

// The kernel adds " (deleted)" to the path of a file that has been. An upgrade may have put back the same one.
std::string_view without_deleted_mark(std::string_view path);

// Any ELF file matches an empty `build_id`.
OpenedElf open_elf(const std::string& path, Bytes build_id);
// The file at the image's path in `root`, if it has the image's build-id or content hash.
OpenedElf open_identified(const Image& image, const std::shared_ptr<const RootDirectory>& root);

// The search of a reader, which holds no files. Several threads may use it at once.
class ImageFiles {
 public:
  ImageFiles(const SymbolOptions& options, const RecordedMachine& machine, const Origin& origin)
      : options_(options), machine_(machine), origin_(origin) {}

  // On this machine and in its running containers, or else in the symfs; then in the build-id caches; and last from
  // debuginfod.
  OpenedElf open(const Image& image, SearchLog* log = nullptr) const;
  OpenedElf open_vdso(const Image& image) const;
  NameProblem why_not_held(const Image& image) const;

 private:
  std::optional<NamedElf> open_cached(const Image& image, std::string_view entry, SearchLog* log = nullptr) const;
  OpenedElf open_by_path_alone(const Image& image) const;
  OpenedElf search(const Image& image, SearchLog* log) const;
  // The symfs, or else this machine's root, guarded if there is a procfs.
  const std::shared_ptr<const RootDirectory>& first_root() const;
  const std::vector<std::shared_ptr<const RootDirectory>>& container_roots() const;

  const SymbolOptions& options_;
  const RecordedMachine& machine_;
  const Origin& origin_;
  mutable std::once_flag guarded_;
  mutable std::shared_ptr<FileGuard> guard_;
  mutable std::shared_ptr<const RootDirectory> host_;
  mutable std::once_flag listed_;
  mutable std::vector<std::shared_ptr<const RootDirectory>> container_roots_;
};

}  // namespace prof
