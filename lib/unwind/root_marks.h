// Code that shows a stack to be at its beginning, though no unwind table says so.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "unwind/cfi_table.h"
#include "unwind/machine_code.h"

namespace prof {

// Of one file. One thread at a time.
class RootMarks {
 public:
  // Whether the instruction is in `main`, or is the C library's call of `main` or of a thread's start routine.
  // `offset` is that of its last byte, if it is a call. `table` is the file's .eh_frame, and may be null.
  bool is_start_up(const ElfFile& file, CfiTable* table, u64 offset);
  // A greenlet runs on its thread's own stack, and what lies above this function belongs to other greenlets.
  bool starts_greenlet(const NamedElf& binary, u64 address);

 private:
  struct Range {
    u64 start = 0;
    u64 size = 0;
  };
  void read_symbols(const ElfFile& file);
  bool is_unnamed_starter(const ElfFile& file, CfiTable& table, u64 offset, u64 address) const;

  bool has_read_symbols_ = false;
  std::vector<Range> starters_;
  Range greenlet_starter_;
  std::optional<u64> setjmp_;  // only of a shared glibc
  absl::flat_hash_map<u64, bool> answers_;
};

// Where stacks begin or change, in a Go program whose own table cannot be read. `function` is the symbol, or empty.
std::optional<UnwindRule> go_mark_at(std::string_view function, CodeAround code, Architecture architecture);

// What the code that a function would return to does first.
enum class Landing : u8 { Other, Trap, FiberExit };
Landing landing_of(std::string_view code, Architecture architecture);

}  // namespace prof
