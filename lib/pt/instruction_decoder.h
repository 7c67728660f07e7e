// The length of an x86 instruction and how it branches, by libipt.
#pragma once

#include <memory>
#include <optional>

#include "pt/trace_item.h"

namespace prof {

enum class CodeWidth : u8 { Bits16, Bits32, Bits64 };

struct X86Instruction {
  u8 size = 0;
  BranchKind kind = BranchKind::None;
  bool direct = false;  // it goes `displacement` bytes from its end, if anywhere
  bool far = false;
  bool ptwrite = false;
  bool loads_stack_pointer = false;
  i32 displacement = 0;
};

// One for each thread.
class InstructionDecoder {
 public:
  InstructionDecoder();
  ~InstructionDecoder();

  // The one that `code` starts with. None if it is cut short or invalid, and always in a build without libipt.
  std::optional<X86Instruction> decode(Bytes code, CodeWidth width);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
