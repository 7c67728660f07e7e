// Decodes CPython's strings and line tables.
#pragma once

#include "runtimes/python/layout.h"
#include "runtimes/target_memory.h"

namespace prof::python {

// As UTF-8, cut to `most` characters. Bytes of a file's name that Python could not decode are themselves again.
std::optional<std::string> read_string(const Layout& layout, const TargetMemory& memory, u64 address, size_t most);

class LineTable {
 public:
  LineTable() = default;
  LineTable(u32 minor, Bytes encoded, u32 first_line);

  // `offset` is in bytes. Empty beyond the code. An instruction that has no line gets that of the one before.
  std::optional<u32> line_at(u32 offset) const;
  size_t bytes() const { return runs_.capacity() * sizeof(Run); }

 private:
  struct Run {
    u32 end;
    u32 line;
  };
  void add(u32 size, u32 line);

  std::vector<Run> runs_;
};

}  // namespace prof::python
