// Machine code as instructions, from Capstone, kept in step where Capstone does not know one.
#pragma once

#include "annotate/annotation.h"

namespace prof {

struct Disassembly {
  struct Slot {
    size_t instruction = 0;
    u64 address = 0;  // that it reads its target from
  };
  std::vector<Annotation::Instruction> instructions;  // they cover every byte
  std::vector<Slot> slots;                            // of calls and jumps through a fixed place in memory
};

// `machine` is ELF's. `starts` ascend, and are addresses at which instructions are known to start: after bytes whose
// length nothing tells, decoding resumes only at one of them or at the target of an earlier jump.
Result<Disassembly> disassemble(Bytes code, u64 address, u16 machine, AsmSyntax syntax, std::span<const u64> starts);

}  // namespace prof
