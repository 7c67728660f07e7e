// Finding the separate file that holds the symbols and debug data stripped from a binary.
#pragma once

#include "host/root_directory.h"
#include "symbols/elf_file.h"

namespace prof {

struct NamedElf {
  ElfFile file;
  std::string path;
  std::shared_ptr<const RootDirectory> root;  // that `path` is in; null for this machine's
};

// Only a file that has this build-id itself is returned.
std::optional<NamedElf> find_debug_file(Bytes build_id, const std::string& debug_directory);
// By build-id, else by .gnu_debuglink, where the build-id must match or, if there is none, the CRC.
std::optional<NamedElf> find_debug_file(const NamedElf& binary, const std::string& debug_directory);

}  // namespace prof
