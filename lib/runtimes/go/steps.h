// How to step over a Go function's frame. The table gives its size. Whether the frame pointer is saved and set shows in
// the few instructions that Go's assembler does that with, and the runtime's changes of stack are known by name.
#pragma once

#include <map>

#include "runtimes/go/function_table.h"

namespace prof::go {

class Steps {
 public:
  Steps(FunctionTable& table, u16 machine) : table_(table), code_(table.memory()), machine_(machine) {}

  // As in RuntimeFile.
  std::optional<RuntimeStep> at(u64 address, bool is_return);
  std::optional<u64> hidden_caller(u64 address, u64 callee, u64 outer);

 private:
  RuntimeStep x86_frame(const Function& function, u64 address, bool is_return, i32 depth);
  RuntimeStep arm_frame(u64 address, bool is_return, i32 depth);
  RuntimeStep::Kind kind_of(const Function& function, u64 address, const RuntimeStep& frame);
  RuntimeStep::Kind kind_of_switch(const Function& function, u64 address, const RuntimeStep& frame);
  bool keeps_fp_for_call(u64 address);
  bool follows_call_that_grows(u64 address);
  bool follows_system_call(u64 address);
  bool has_loaded_arm_fp(const Function& function, u64 address);
  bool leaves_stale_arm_fps();

  std::optional<u64> find_hidden_caller(u64 address, u64 callee, u64 outer);
  std::optional<u64> target_of_call_before(u64 address);
  std::optional<Function> maker_of_closure(u64 address);

  FunctionTable& table_;
  PagedFile& code_;
  const u16 machine_;
  std::optional<bool> leaves_stale_fps_;
  std::map<std::array<u64, 3>, std::optional<u64>> hidden_callers_;
};

}  // namespace prof::go
