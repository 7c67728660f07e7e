// Finds the units that -gsplit-dwarf left out of a binary, in its package (.dwp) or in their own files (.dwo).
#pragma once

#include "dwarf/dwarf_file.h"
#include "symbols/debug_file.h"

namespace prof {

class SplitFiles {
 public:
  struct Found {
    DwarfFile* file;
    Dwarf_Die root;
  };

  // `debug` has the skeletons, and may be the binary. The arguments must outlive this.
  SplitFiles(const NamedElf& binary, const NamedElf& debug, DwarfBudget& budget);

  // Only a unit with the skeleton's id is taken. It lasts until the next call.
  std::optional<Found> find(const DwarfFile::Skeleton& skeleton);

 private:
  struct Opened {
    ElfFile file;
    std::unique_ptr<DwarfFile> dwarf;
  };
  std::unique_ptr<Opened> open(const RootDirectory* root, const std::string& path);
  void close(std::unique_ptr<Opened>& opened);
  void open_packages();
  std::vector<std::string> paths_of(const DwarfFile::Skeleton& skeleton) const;

  const NamedElf& binary_;
  const NamedElf& debug_;
  DwarfBudget& budget_;
  std::vector<const RootDirectory*> roots_;
  std::optional<std::vector<std::unique_ptr<Opened>>> packages_;
  std::unique_ptr<Opened> single_;
};

}  // namespace prof
