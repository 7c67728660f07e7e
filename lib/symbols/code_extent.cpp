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

bool is_conditional(const cs_insn& instruction) {
  const std::string_view name = instruction.mnemonic;
  return (name.starts_with('j') && name != "jmp") || name.starts_with("b.") ||
         mnemonic_is(instruction, {"cbz", "cbnz", "tbz", "tbnz"});
}

// Of a jump or a branch. 0 if it is not written in the instruction.
u64 branch_target(const cs_insn& instruction) {
  const std::string_view operands = instruction.op_str;
  std::string_view last = operands.substr(operands.find_last_of(" #") + 1);
  if (last.starts_with("0x")) last.remove_prefix(2);
  u64 target = 0;
  std::from_chars(last.data(), last.data() + last.size(), target, 16);
  return target;
}

bool ends_flow(const cs_insn& instruction) {
  return mnemonic_is(instruction, {"ret", "jmp", "ud2", "hlt", "int3", "b", "br", "brk"});
}

// A jump forwards may be a call of another function. It is not if it leads to the test at the bottom of a loop that
// begins just after the jump.
bool is_loop_test(csh decoder, Bytes code, u64 start, u64 after_jump) {
  constexpr int kLongestTest = 64;
  constexpr u64 kMostPadding = 64;
  const u64 reach = std::min(start - std::min(start, after_jump), kMostPadding);
  const u8* next = code.data() + start;
  size_t left = code.size() - start;
  uint64_t address = start;
  cs_insn instruction{};
  for (int count = 0; count < kLongestTest && cs_disasm_iter(decoder, &next, &left, &address, &instruction); ++count) {
    if (ends_flow(instruction)) break;
    if (is_conditional(instruction) && branch_target(instruction) - after_jump < reach) return true;
  }
  return false;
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
    const u64 target = branch_target(instruction);
    if (target > furthest && target < code.size() &&
        (is_conditional(instruction) ||
         (mnemonic_is(instruction, {"jmp", "b"}) && is_loop_test(decoder, code, target, end)))) {
      furthest = target;
    }
    if (furthest < end && ends_flow(instruction)) return end;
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
