// One compilation unit's line table. libdw reads its file names. Its rows are matched with the wanted addresses as
// they are decoded, because libdw would store and sort them all, mixing those of discarded functions with the rest.
#pragma once

#include "dwarf/dwarf_file.h"

namespace prof {

// The addresses that a file's code lies between. The linker moves the debug data of what it discards out of them.
struct CodeBounds {
  u64 start = ~u64{0};
  u64 end = 0;
  bool holds(u64 address) const { return address >= start && address < end; }
};

struct SourceLine {
  u32 file = 0;  // the unit's own number for it
  u32 line = 0;  // 0 when unknown
};

class LineTable {
 public:
  LineTable(DwarfFile& file, Dwarf_Die root);

  // One for each of `addresses`, which ascend.
  std::vector<SourceLine> look_up(std::span<const u64> addresses, CodeBounds code) const;
  // Empty when there is no such file.
  std::string path_of(u32 file) const;

 private:
  void read_file_names(Dwarf_Die root, std::span<u8> table, u8 offset_size);

  Bytes program_;
  u8 instruction_size_ = 0;
  i32 line_base_ = 0;
  u8 line_range_ = 0;
  u8 first_special_ = 0;
  Bytes operand_counts_;
  std::string_view directory_;
  Dwarf_Files* files_ = nullptr;
};

}  // namespace prof
