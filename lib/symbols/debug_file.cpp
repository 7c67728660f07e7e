#include "symbols/debug_file.h"

#include <zlib.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "elf/build_id.h"
#include "elf/mini_debug_info.h"
#include "symbols/build_id_cache.h"
#include "symbols/debuginfod.h"

namespace prof {
namespace {

constexpr u64 kLargestChecksummed = u64{8} << 30;

std::optional<u32> crc_of(int fd) {
  Buffer chunk(size_t{256} << 10);
  uLong crc = 0;
  for (u64 offset = 0; offset < kLargestChecksummed; offset += chunk.size()) {
    const auto count = read_at(fd, offset, chunk);
    if (!count) break;
    crc = ::crc32_z(crc, chunk.data(), *count);
    if (*count < chunk.size()) return static_cast<u32>(crc);
  }
  return std::nullopt;
}

bool has_dwarf_sections(const ElfFile& file) {
  // A file of dwz's may have nothing but strings.
  for (const std::string_view name : {".debug_info", ".zdebug_info", ".debug_str"}) {
    const ElfFile::Section* section = file.section_named(name);
    if (section && section->header.sh_type != SHT_NOBITS) return true;
  }
  return false;
}

std::string path_by_build_id(Bytes build_id, const std::string& debug_directory) {
  const std::string hex = to_hex(build_id);
  return fmt::format("{}/.build-id/{}/{}.debug", debug_directory, hex.substr(0, 2), hex.substr(2));
}

std::string directory_part(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

struct DebugSearch {
  Bytes build_id;
  u32 crc = 0;  // counts only without a build-id
  std::vector<std::string> paths;
  std::shared_ptr<const RootDirectory> own_root;
  DebugSources sources;

  std::optional<NamedElf> accept(Result<Fd> fd, const std::shared_ptr<const RootDirectory>& root,
                                 const std::string& path) const {
    const auto refuse = [&](NameProblem problem) {
      log_place(sources.log, path, problem);
      return std::nullopt;
    };
    if (!fd) return refuse(problem_of(fd.error()));
    const int descriptor = fd->get();
    Result<ElfFile> file = ElfFile::from_descriptor(std::move(*fd));
    if (!file) return refuse(NameProblem::NotElf);
    if (!file->section_of_type(SHT_SYMTAB) && !has_dwarf_sections(*file)) return refuse(NameProblem::Stripped);
    if (build_id.empty() ? crc_of(descriptor) != crc : !same_build_id(build_id, file->build_id()))
      return refuse(NameProblem::FileDiffers);
    log_place(sources.log, path, NameProblem::None);
    return NamedElf{std::move(*file), path, root, sources};
  }

  // A link may have the binary's own name, and so lead first to the binary, which may have kept its symbols.
  std::optional<NamedElf> find_locally() const {
    std::vector roots{own_root};
    if (sources.symfs != own_root) roots.push_back(sources.symfs);
    std::optional<NamedElf> symbols_only;
    for (const auto& root : roots) {
      for (const std::string& path : paths) {
        std::optional<NamedElf> found = accept(open_in_root(root.get(), path), root, path);
        if (found && has_dwarf_sections(found->file)) return found;
        if (!symbols_only) symbols_only = std::move(found);
      }
    }
    for (const std::string& path : cached_paths(sources.build_id_caches, build_id, {"debug", "elf"})) {
      std::optional<NamedElf> found = accept(open_regular_file(path), nullptr, path);
      if (found && has_dwarf_sections(found->file)) return found;
      if (!symbols_only) symbols_only = std::move(found);
    }
    return symbols_only;
  }

  std::optional<NamedElf> find() const {
    std::optional<NamedElf> local = find_locally();
    if (!sources.debuginfod || (local && has_dwarf_sections(local->file))) return local;
    std::optional<NamedElf> fetched = sources.debuginfod->fetch_debug_file(build_id);
    log_place(sources.log, "debuginfod", fetched ? NameProblem::None : NameProblem::FileMissing);
    if (!fetched) return local;
    fetched->sources = sources;
    return fetched;
  }
};

void add_debug_link(const NamedElf& binary, const std::string& debug_directory, DebugSearch& search) {
  Cursor link(binary.file.bytes(binary.file.section_named(".gnu_debuglink")));
  const std::string_view name = link.c_string();
  link.skip(round_up(link.offset(), 4) - link.offset());
  const u32 stored_crc = link.u32();
  if (link.overran() || name.find('/') != std::string_view::npos) return;
  search.crc = binary.file.header().e_ident[EI_DATA] == ELFDATA2MSB ? be32toh(stored_crc) : le32toh(stored_crc);
  const std::string directory = directory_part(binary.path);
  for (const std::string& place : {directory, directory + ".debug/", debug_directory + directory}) {
    search.paths.push_back(place + std::string(name));
  }
}

}  // namespace

void log_place(SearchLog* log, std::string_view place, NameProblem outcome) {
  if (log == nullptr) return;
  constexpr std::pair<NameProblem, std::string_view> kOutcomes[] = {
      {NameProblem::None, "found"},
      {NameProblem::FileMissing, "not there"},
      {NameProblem::FileDiffers, "of another build"},
      {NameProblem::Unreadable, "permission denied"},
      {NameProblem::Stripped, "has no symbol table"},
      {NameProblem::KernelRestricted, "its addresses are hidden"},
      {NameProblem::OtherKernel, "of another kernel or boot"},
      {NameProblem::Unverified, "not known to be the file that ran"},
      {NameProblem::NotElf, "not an ELF file"}};
  const auto* known = std::ranges::find(kOutcomes, outcome, [](const auto& one) { return one.first; });
  std::string line = fmt::format("{}: {}", place, known == std::end(kOutcomes) ? "cannot be read" : known->second);
  if (std::ranges::count(*log, line) == 0) log->push_back(std::move(line));
}

NameProblem problem_of(const Error& error) {
  if (error.errno_value == ENOENT || error.errno_value == ENOTDIR) return NameProblem::FileMissing;
  return error.errno_value == EACCES || error.errno_value == EPERM ? NameProblem::Unreadable : NameProblem::Damaged;
}

Result<Fd> open_in_root(const RootDirectory* root, std::string_view path) {
  if (root) return root->open_regular(path);
  return PROF_TRY(RootDirectory::open("/")).open_regular(path);
}

std::optional<NamedElf> find_debug_file(Bytes build_id, const std::string& debug_directory,
                                        const DebugSources& sources) {
  if (build_id.empty()) return std::nullopt;
  return DebugSearch{build_id, 0, {path_by_build_id(build_id, debug_directory)}, sources.symfs, sources}.find();
}

std::optional<NamedElf> find_debug_file(const NamedElf& binary, const std::string& debug_directory) {
  const Buffer build_id = binary.file.build_id();
  DebugSearch search{build_id, 0, {}, binary.root, binary.sources};
  if (!build_id.empty()) search.paths.push_back(path_by_build_id(build_id, debug_directory));
  add_debug_link(binary, debug_directory, search);
  if (auto found = has_dwarf_sections(binary.file) ? search.find_locally() : search.find()) return found;
  std::optional<ElfFile> mini = read_mini_debug_info(binary.file);
  if (!mini) return std::nullopt;
  return NamedElf{std::move(*mini), binary.path, binary.root, binary.sources};
}

std::optional<NamedElf> find_lone_debug_file(Bytes build_id, const std::string& path,
                                             const std::string& debug_directory, const DebugSources& sources) {
  if (build_id.empty()) return std::nullopt;
  const std::string directory = directory_part(path);
  std::vector paths{path_by_build_id(build_id, debug_directory),
                    path_by_build_id(build_id, ""),
                    path + ".debug",
                    fmt::format("{}.debug/{}.debug", directory, path.substr(directory.size())),
                    debug_directory + path + ".debug",
                    debug_directory + path};
  return DebugSearch{build_id, 0, std::move(paths), sources.symfs, sources}.find();
}

std::optional<NamedElf> find_alt_debug_file(const NamedElf& debug, const std::string& debug_directory) {
  Cursor link(debug.file.bytes(debug.file.section_named(".gnu_debugaltlink")));
  const std::string path(link.c_string());
  const Bytes build_id = link.rest();
  if (build_id.empty()) return std::nullopt;
  DebugSearch search{build_id, 0, {path_by_build_id(build_id, debug_directory)}, debug.root, debug.sources};
  search.paths.push_back(path.starts_with('/') ? path : directory_part(debug.path) + path);
  // A relative link starts from where the debug file really is, which is not where its build-id led.
  if (const size_t at = path.find(".dwz/"); at != std::string::npos) {
    search.paths.push_back(fmt::format("{}/{}", debug_directory, path.substr(at)));
  }
  return search.find();
}

}  // namespace prof
