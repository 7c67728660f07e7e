// A file's DWARF, opened for libdw so that the cost follows what is looked up and not the size of the file.
//
// Given the file itself, libdw would read and decompress every debug section whole, and would open the paths that
// the file names. So it is given an ELF image in memory instead. That has only the sections that lookups use, and
// no .gnu_debugaltlink; its large sections are zeros until they are needed. Entries and strings must therefore be
// reached through this class, which loads them first. Nothing may ask libdw for a skeleton unit's split unit.
#pragma once

#include <elfutils/libdw.h>

#include "dwarf/split_units.h"
#include "elf/lazy_section.h"

namespace prof {

// Bounds the work that malformed data can cause.
class DwarfBudget {
 public:
  DwarfBudget();
  // Counts a short step, or some bytes kept. Once false, it stays so.
  bool step(u64 bytes = 0);
  void release(u64 bytes) { bytes_ -= bytes; }
  bool spent() const { return spent_; }

 private:
  u64 deadline_ns_;  // in this thread's CPU time
  u64 steps_ = 0;
  u64 bytes_ = 0;
  bool spent_ = false;
};

// One thread at a time may use it.
class DwarfFile {
 public:
  struct Unit {
    u64 offset = 0;  // all three are in .debug_info
    u64 root = 0;
    u64 end = 0;
    u64 abbreviations = 0;
    u16 version = 0;
    u8 offset_size = 4;
    std::optional<bool> usable;  // set once it has been loaded
  };
  // What a binary keeps of a unit whose entries are in another file. It lasts as long as the binary's DwarfFile.
  struct Skeleton {
    u64 id = 0;
    std::string_view file;
    std::string_view directory;
    SplitAddresses addresses;
  };

  static bool is_in(const ElfFile& file);
  // Null unless there is DWARF in this machine's byte order. The arguments must outlive the result.
  static std::unique_ptr<DwarfFile> open(const ElfFile& file, const ElfFile* alt, DwarfBudget& budget);
  // Likewise, for a .dwo or .dwp file.
  static std::unique_ptr<DwarfFile> open_split(const ElfFile& file, DwarfBudget& budget);

  // libdw cannot let go of a unit. This says that it holds so many that the file is best closed and opened again.
  bool is_worth_reopening() const;
  // What it has counted against the budget.
  u64 held_bytes() const { return opening_bytes_ + unit_bytes_; }

  // .debug_aranges, or nothing.
  Bytes address_ranges();
  // The unit that holds this offset in .debug_info.
  std::optional<Unit> unit_at(u64 offset);
  // A unit's own entry, whose children may not be read.
  std::optional<Dwarf_Die> root_of(const Unit& unit);
  // With the whole of its unit.
  std::optional<Dwarf_Die> entry_at(u64 offset);

  // An attribute of an entry of this file or of its alt file.
  std::optional<Dwarf_Die> reference(Dwarf_Die& entry, unsigned attribute);
  std::string_view text(Dwarf_Die& entry, unsigned attribute);
  static std::optional<u64> number(Dwarf_Die& entry, unsigned attribute);

  void visit_ranges(Dwarf_Die& entry, const RangeVisitor& visit);

  std::optional<Skeleton> skeleton_of(const Unit& unit);
  // In a split file: the root of the skeleton's unit. Only that unit's entries may be read until the next call.
  std::optional<Dwarf_Die> enter_split_unit(const Skeleton& skeleton);

  // A unit's part of .debug_line, from its length field on; empty if it has none.
  std::span<u8> line_table(Dwarf_Die& root);

 private:
  enum Part : u8 { Info, Abbrev, Aranges, Line, Str, LineStr, StrOffsets, Addr, Ranges, Rnglists };
  struct End {
    void operator()(Elf* elf) const { elf_end(elf); }
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };

  explicit DwarfFile(DwarfBudget& budget) : budget_(budget) {}
  static std::unique_ptr<DwarfFile> open_sections(const ElfFile& file, std::string_view suffix, DwarfBudget& budget);
  bool make_image();
  Unit* find_unit(u64 offset);
  bool has_sane_abbreviations(const Unit& unit);
  std::optional<u64> split_id(const Unit& unit);
  std::optional<Unit> find_split_unit(u64 id);
  void place_in_package(Unit& unit);
  const char* indexed_string(Dwarf_Die& entry, unsigned attribute);

  DwarfBudget& budget_;
  std::vector<LazySection> sections_;  // by Part
  MemoryMap image_;
  std::unique_ptr<DwarfFile> alt_;
  std::unique_ptr<Elf, End> elf_;
  std::unique_ptr<Dwarf, End> dwarf_;
  std::vector<Unit> units_;  // those from the start up to the furthest that was asked for
  u64 opening_bytes_ = 0;
  u64 unit_bytes_ = 0;

  struct EnteredUnit {
    Unit unit;
    SplitAddresses addresses;
    Bytes string_offsets;
  };
  std::optional<EnteredUnit> entered_;
  std::map<u64, Contribution> package_;  // by the unit's offset
  std::map<u64, u64> package_offsets_;   // by its id
};

}  // namespace prof
