// Finding the separate files that hold the symbols and debug data stripped from a binary.
#pragma once

#include "elf/elf_file.h"
#include "host/root_directory.h"
#include "symbols/image_names.h"

namespace prof {

class Debuginfod;

// A line for each place that was tried, with what was there.
using SearchLog = std::vector<std::string>;
// Does nothing without a log.
void log_place(SearchLog* log, std::string_view place, NameProblem outcome);

// What a failure to open a file means for the names in it.
NameProblem problem_of(const Error& error);

// Where to look besides a binary's own root.
struct DebugSources {
  std::shared_ptr<const RootDirectory> symfs;    // null for this machine's files
  std::shared_ptr<const Debuginfod> debuginfod;  // null for no downloads
  std::vector<std::string> build_id_caches;
  SearchLog* log = nullptr;
};

struct NamedElf {
  ElfFile file;
  std::string path;
  std::shared_ptr<const RootDirectory> root;  // that `path` is in; null for this machine's
  DebugSources sources;                       // for the files that this one refers to
};

// For a path that a recorded program chose. A null `root` is this machine's.
Result<Fd> open_in_root(const RootDirectory* root, std::string_view path);

// Only a file that has this build-id itself is returned.
std::optional<NamedElf> find_debug_file(Bytes build_id, const std::string& debug_directory,
                                        const DebugSources& sources = {});
// By build-id, else by .gnu_debuglink, where the build-id must match or, if there is none, the CRC; else from
// debuginfod; else the symbol table that the binary holds compressed (MiniDebugInfo).
std::optional<NamedElf> find_debug_file(const NamedElf& binary, const std::string& debug_directory);
// For a binary that is not there: by build-id, or else under the names that its debug file usually has.
std::optional<NamedElf> find_lone_debug_file(Bytes build_id, const std::string& path,
                                             const std::string& debug_directory, const DebugSources& sources);
// The file that dwz moved the shared part of `debug`'s DWARF to, for dwarf_setalt.
std::optional<NamedElf> find_alt_debug_file(const NamedElf& debug, const std::string& debug_directory);

}  // namespace prof
