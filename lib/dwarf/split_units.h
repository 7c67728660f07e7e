// The tables of split DWARF. libdw reads no package before 0.191, and finds a .dwo file only by opening it itself.
#pragma once

#include <functional>
#include <map>

#include "base/cursor.h"

namespace prof {

// Where a unit's shares of a package's sections start. In a .dwo file they all start at 0.
struct Contribution {
  u64 id = 0;
  u64 abbreviations = 0;
  u64 string_offsets = 0;
  u64 range_lists = 0;
};

// From .debug_cu_index, version 2 or 5, by each unit's offset in .debug_info.dwo. Empty if it is malformed.
std::map<u64, Contribution> read_package_index(Bytes index);

// Returns false to stop.
using RangeVisitor = std::function<bool(u64 start, u64 end)>;

// What a split unit's entries need to give addresses. Most of it stays in the binary, where the linker can relocate it.
struct SplitAddresses {
  u8 address_size = 8;
  u64 base = 0;
  Bytes addresses;    // the unit's part of .debug_addr
  Bytes ranges;       // its part of .debug_ranges, before version 5
  Bytes range_lists;  // its part of .debug_rnglists.dwo, from the header on

  // One that is not in the table is 0, where there is no code.
  u64 address(u64 index) const;
  void visit_ranges(u64 offset, const RangeVisitor& visit) const;
  void visit_range_list(u64 offset, const RangeVisitor& visit) const;
  void visit_numbered_range_list(u64 index, const RangeVisitor& visit) const;
};

// Reads the length that starts each table of a DWARF section.
struct TableLength {
  u64 length = 0;
  u8 offset_size = 4;
};
TableLength read_table_length(Cursor& in);
// An offset or address of 4 or 8 bytes.
u64 read_sized(Cursor& in, u64 size);

}  // namespace prof
