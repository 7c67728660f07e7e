// One section of call frame information, held in memory and decoded by libdw. One thread at a time may use it.
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"
#include "unwind/rule.h"

namespace prof {

// What one FDE describes, which is usually a function.
struct FrameEntry {
  u64 start = 0;
  u64 size = 0;
  u64 offset = 0;  // of the FDE in its section
};

class CfiTable {
 public:
  // Null if the file has no such section. The result does not refer to the file.
  static std::unique_ptr<CfiTable> from_eh_frame(const ElfFile& file, const CallingConvention& convention);
  static std::unique_ptr<CfiTable> from_debug_frame(const ElfFile& file, const CallingConvention& convention);

  CfiTable(ElfFile sections, const CallingConvention& convention);

  // Addresses are the file's own.
  std::optional<UnwindRule> rule_at(u64 address) const;

  // Calls `use` with the row as libdw has it, if there is one.
  void with_row(u64 address, const std::function<void(Dwarf_Frame*)>& use) const;

  // The rest is for .eh_frame only.
  std::optional<FrameEntry> entry_at(u64 address);
  // Whether the function sets up a frame, and nowhere takes it down.
  bool cannot_return(u64 address);
  u64 section_address() const { return section_address_; }
  Bytes section_bytes() const { return section_bytes_; }

 private:
  struct End {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
    void operator()(Dwarf_CFI* cfi) const { dwarf_cfi_end(cfi); }
  };
  void list_entries();

  ElfFile sections_;
  const CallingConvention& convention_;
  std::unique_ptr<Dwarf, End> dwarf_;
  std::unique_ptr<Dwarf_CFI, End> eh_frame_;
  Dwarf_CFI* cfi_ = nullptr;
  u64 section_address_ = 0;
  Bytes section_bytes_;
  std::optional<std::vector<FrameEntry>> entries_;
};

}  // namespace prof
