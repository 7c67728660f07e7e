// What the addresses in CPython's machine code are, found without a symbol table. Addresses are the file's.
#pragma once

#include <algorithm>

#include "elf/exported_symbols.h"

namespace prof::python {

struct CodeRange {
  u64 start = 0;
  u64 size = 0;

  bool holds(u64 address) const { return address - start < size; }
};

struct InterpreterCode {
  std::vector<CodeRange> segments;
  std::vector<CodeRange> evaluator;  // with the cold parts that a compiler has moved away
  std::vector<u64> gil_waits;        // the return addresses of the calls that wait for the GIL, in order

  bool holds(u64 address) const { return any_holds(segments, address); }
  bool is_evaluator(u64 address) const { return any_holds(evaluator, address); }
  bool is_gil_wait(u64 return_address) const { return std::ranges::binary_search(gil_waits, return_address); }

 private:
  static bool any_holds(const std::vector<CodeRange>& ranges, u64 address) {
    return std::ranges::any_of(ranges, [&](CodeRange range) { return range.holds(address); });
  }
};

InterpreterCode read_interpreter_code(const ElfFile& file, ExportedSymbols::Symbol evaluator);

}  // namespace prof::python
