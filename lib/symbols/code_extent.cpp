#include "symbols/code_extent.h"

#include <capstone/capstone.h>
#include <elf.h>

#include <algorithm>
#include <charconv>
#include <mutex>

namespace prof {
namespace {

bool mnemonic_is(const cs_insn& instruction, std::initializer_list<std::string_view> names) {
  const std::string_view text = instruction.mnemonic;
  return std::ranges::count(names, text.substr(text.rfind(' ') + 1)) != 0;  // after a prefix
}

// 0 for any other instruction. An unconditional jump may be a call of the next function.
u64 conditional_target(const cs_insn& instruction) {
  const std::string_view name = instruction.mnemonic;
  const bool conditional = (name.starts_with('j') && name != "jmp") || name.starts_with("b.") ||
                           mnemonic_is(instruction, {"cbz", "cbnz", "tbz", "tbnz"});
  const std::string_view operands = instruction.op_str;
  std::string_view last = operands.substr(operands.find_last_of(" #") + 1);
  if (last.starts_with("0x")) last.remove_prefix(2);
  u64 target = 0;
  if (conditional) std::from_chars(last.data(), last.data() + last.size(), target, 16);
  return target;
}

u64 sweep_to_end(csh decoder, cs_insn& instruction, Bytes code) {
  const u8* next = code.data();
  size_t left = code.size();
  uint64_t end = 0;
  u64 furthest = 0;
  for (bool after_call = false; cs_disasm_iter(decoder, &next, &left, &end, &instruction);) {
    // A call that never returns is followed by padding, or by the next function.
    const bool may_be_past = mnemonic_is(instruction, {"nop", "int3", "endbr64", "push", "stp", "bti"});
    if (after_call && may_be_past && furthest < instruction.address) return instruction.address;
    if (const u64 target = conditional_target(instruction); target < code.size()) furthest = std::max(furthest, target);
    if (furthest < end && mnemonic_is(instruction, {"ret", "jmp", "ud2", "hlt", "int3", "b", "br", "brk"})) return end;
    after_call = mnemonic_is(instruction, {"call", "bl", "blr"});
  }
  return 0;
}

}  // namespace

u64 reachable_code_size(u16 machine, Bytes code) {
  // Capstone 4 fills some of its tables on first use, without a lock.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const bool x86 = machine == EM_X86_64;
  csh decoder = 0;
  if ((!x86 && machine != EM_AARCH64) ||
      cs_open(x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, x86 ? CS_MODE_64 : CS_MODE_ARM, &decoder) != CS_ERR_OK) {
    return 0;
  }
  cs_insn instruction{};
  const u64 size = sweep_to_end(decoder, instruction, code);
  cs_close(&decoder);
  return size;
}

}  // namespace prof
