// Finds the parts of a Go program's function table ("pclntab") with no help from symbols. The table's header says where
// most of them are. The rest is in the runtime's `moduledata`, which is known by its pointers to the table.
#pragma once

#include "elf/elf_file.h"

namespace prof::go {

struct Extent {
  u64 start = 0;
  u64 size = 0;
};

struct Module {
  bool is_since_1_20 = false;
  u8 instruction_unit = 1;  // what the table counts distances in code in
  u32 function_count = 0;   // 0 if the table is malformed
  Extent code;
  Extent names;
  Extent unit_files;  // for each compilation unit, the offsets of its files in `files`
  Extent files;
  Extent values;     // the tables from address to value
  Extent functions;  // a sorted index, then the records
  u64 function_data = 0;
};

// Empty unless it is a Go program whose table has a format that prof knows.
std::optional<Module> find_module(const ElfFile& file);

}  // namespace prof::go
