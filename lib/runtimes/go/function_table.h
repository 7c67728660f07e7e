// Reads a Go program's function table. Nothing in it is trusted.
#pragma once

#include <map>
#include <tuple>

#include "runtimes/go/module.h"
#include "runtimes/go/paged_file.h"
#include "runtimes/runtime.h"

namespace prof::go {

struct Function {
  u32 index = 0;
  u64 record = 0;
  u64 start = 0;
  u64 end = 0;  // where the next starts
  std::string name;
  bool is_outermost = false;  // Go's own tracebacks end here
  bool writes_sp = false;     // in a way that the table cannot describe
};

// A value, and the end of the instructions that it holds for.
struct Run {
  i32 value = 0;
  u64 end = 0;
};

class FunctionTable {
 public:
  FunctionTable(const ElfFile& file, const Module& module)
      : memory_(file), module_(module), is_damaged_(module.function_count == 0) {}

  std::optional<Function> function_at(u64 address);
  std::optional<Function> function_number(u32 index);
  // Without the padding after it.
  u64 code_size(const Function& function);
  // How far sp is below where it was at the function's first instruction.
  std::optional<Run> stack_depth(const Function& function, u64 address);
  std::vector<RuntimeFrame> frames_at(u64 address);

  PagedFile& memory() { return memory_; }
  bool is_damaged() const { return is_damaged_; }

 private:
  std::nullopt_t damaged();
  u64 start_of(u32 index) { return module_.code.start + memory_.word32(module_.functions.start + u64{8} * index); }
  u64 flags_of(u64 record) const;
  std::string text_in(Extent part, u32 offset);
  u32 varint(u64& address);
  Run last_run_up_to(const Function& function, u32 table, u64 address);
  std::optional<Run> run_at(const Function& function, u32 table, u64 address);
  RuntimeFrame source_of(const Function& function, u64 address);

  PagedFile memory_;
  const Module module_;
  bool is_damaged_;
  // Places to read on from in long tables, since generated code has functions of megabytes. A function's start, a
  // table and the end of a run give that run's value and where the next is stored.
  std::map<std::tuple<u64, u32, u64>, std::pair<i32, u64>> bookmarks_;
  u64 runs_left_ = 0;  // for the address in hand
};

}  // namespace prof::go
