// Where a file's functions begin, by its symbols. Unlike SymbolTable, it is made for one address at a time.
#pragma once

#include "elf/elf_file.h"

namespace prof {

class FunctionStarts {
 public:
  struct Function {
    u64 start = 0;
    u64 size = 0;
    std::string_view name;
  };

  // `file` must outlive this.
  explicit FunctionStarts(const ElfFile& file);

  const Function* find(u64 address) const;

 private:
  std::vector<Function> functions_;
};

}  // namespace prof
