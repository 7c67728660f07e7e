#include "unwind/instruction_step.h"
#include "unwind/machine_code.h"

namespace prof {
namespace {

using namespace std::string_view_literals;

constexpr auto kEndBranch = "\xf3\x0f\x1e\xfa"sv;
constexpr auto kPushRbp = "\x55"sv;
constexpr auto kMoveRspToRbp = "\x48\x89\xe5"sv;
constexpr auto kMoveRspToRbpReversed = "\x48\x8b\xec"sv;
constexpr auto kLoadRbpFromRsp = "\x48\x8d\x6c\x24"sv;  // Go's lea
constexpr auto kLoadRbpFromRspFar = "\x48\x8d\xac\x24"sv;
constexpr auto kSubtractFromRsp = "\x48\x83\xec"sv;
constexpr auto kSubtractFromRspFar = "\x48\x81\xec"sv;
constexpr auto kAdd128BelowRsp = "\x48\x83\xc4\x80"sv;
constexpr auto kSyscall = "\x0f\x05"sv;
constexpr std::string_view kFramePointerSetters[] = {kMoveRspToRbp, kMoveRspToRbpReversed, kLoadRbpFromRsp,
                                                     kLoadRbpFromRspFar};

u8 byte_back(std::string_view code, size_t distance) {
  return distance <= code.size() ? static_cast<u8>(code[code.size() - distance]) : 0;
}

std::string_view without_end_branch(std::string_view code) {
  return code.substr(code.starts_with(kEndBranch) ? kEndBranch.size() : 0);
}

bool starts_with_move_to_rbp(std::string_view code) {
  return code.starts_with(kMoveRspToRbp) || code.starts_with(kMoveRspToRbpReversed);
}

bool starts_with_prologue(std::string_view code) {
  return code.starts_with(kPushRbp) && starts_with_move_to_rbp(code.substr(1));
}

// Of the opcode 0xff, with its operand.
size_t indirect_call_size(u8 modrm, u8 sib) {
  const unsigned mode = modrm >> 6;
  const bool has_sib = mode != 3 && (modrm & 7) == 4;
  const bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

// Whether the address is at the start of, or within, the sequence.
bool is_within(CodeAround code, std::string_view sequence, std::initializer_list<size_t> boundaries) {
  return std::any_of(boundaries.begin(), boundaries.end(), [&](size_t split) {
    return code.before.ends_with(sequence.substr(0, split)) && code.after.starts_with(sequence.substr(split));
  });
}

class X86Instructions final : public InstructionSet {
 public:
  CallSite call_before(CodeAround code) const override {
    if (byte_back(code.before, 5) == 0xe8) {
      return {UnwindRule::Call::Direct, load<i32>(as_bytes(code.before).last(4).data())};
    }
    for (size_t size = 2; size <= 7; ++size) {
      const u8 modrm = byte_back(code.before, size - 1);
      const u8 sib = size > 2 ? byte_back(code.before, size - 2) : 0;
      if (byte_back(code.before, size) == 0xff && (modrm >> 3 & 7) == 2 && indirect_call_size(modrm, sib) == size) {
        return {UnwindRule::Call::Indirect};
      }
    }
    return {};
  }

  InstructionEffect effect_of(std::string_view code) const override {
    using Kind = InstructionEffect::Kind;
    const auto moves = [](size_t size) { return InstructionEffect{Kind::MovesStack, static_cast<u8>(size)}; };
    // sub or add to rsp, with one byte or four; and lea from rbp to rsp
    for (const auto start : {kSubtractFromRsp, "\x48\x83\xc4"sv, "\x48\x8d\x65"sv}) {
      if (code.starts_with(start)) return moves(4);
    }
    if (code.starts_with(kSubtractFromRspFar) || code.starts_with("\x48\x81\xc4"sv)) return moves(7);

    // bnd, rep, notrack and addr32, then REX
    size_t at = std::min(code.size(), code.find_first_not_of("\xf2\xf3\x3e\x67"sv));
    if (at < code.size() && (code[at] & 0xf0) == 0x40) ++at;
    if (at >= code.size()) return {};
    const auto opcode = static_cast<u8>(code[at]);
    const u8 next = at + 1 < code.size() ? static_cast<u8>(code[at + 1]) : 0;
    const unsigned extension = opcode == 0xff ? next >> 3 & 7 : 0;
    if (opcode == 0xe8 || extension == 2) return {Kind::Call};
    if (opcode == 0xc3 || opcode == 0xc2) return {Kind::Return};
    if (opcode == 0xe9 || opcode == 0xeb || opcode >> 4 == 7 || (opcode == 0x0f && next >> 4 == 8) || extension == 4) {
      return {Kind::Jump};
    }
    // push and pop of a register, and leave; push of a number; push from memory
    if (opcode >> 4 == 5 || opcode == 0xc9) return moves(at + 1);
    if (opcode == 0x6a || opcode == 0x68) return moves(at + (opcode == 0x6a ? 2 : 5));
    if (extension == 6 && at + 2 < code.size()) return moves(at + indirect_call_size(next, code[at + 2]));
    return {Kind::Other};
  }

  // mov $15, %rax; syscall
  bool is_signal_return(CodeAround code) const override {
    return is_within(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, {0, 7, 9});
  }

  // mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
  bool is_context_exit(CodeAround code) const override {
    return without_end_branch(code.after).starts_with("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"sv);
  }

  // xor %ebp, %ebp; pop %rdi; call *%r9; mov %eax, %edi; xor %eax, %eax; mov $60, %al; syscall
  bool is_thread_start(CodeAround code) const override {
    return is_within(code, "\x31\xed\x5f\x41\xff\xd1\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"sv, {0, 2, 3, 6, 8, 10, 12, 14});
  }

  bool is_after_clone(CodeAround code) const override {
    // musl's is syscall; test %eax, %eax; jne parent; xor %ebp, %ebp; pop %rdi
    if (is_within(code, "\x0f\x05\x85\xc0\x75\x0f\x31\xed\x5f"sv, {2, 4})) return true;
    // glibc's is syscall; test %rax, %rax; jl error; je child; ret
    const std::string whole = std::string(code.before).append(code.after);
    for (const size_t split : {2, 5, 7}) {
      if (split > code.before.size()) break;
      const std::string_view rest = std::string_view(whole).substr(code.before.size() - split);
      if (rest.size() >= 10 && rest.starts_with(kSyscall) && rest.substr(2, 4) == "\x48\x85\xc0\x7c"sv &&
          rest.substr(7, 3) == "\x74\x01\xc3"sv) {
        return true;
      }
    }
    return false;
  }

  size_t start_routine_size(std::string_view entry) const override {
    using Flow = InstructionStep::Flow;
    const auto up_to = [&](Flow one, Flow other) -> size_t {
      for (size_t size = 0;;) {
        const InstructionStep step = x86_64_step(entry.substr(size), 0);
        size += step.size;
        if (step.flow == one || step.flow == other) return size;
        if (step.flow == Flow::Stop) return 0;
      }
    };
    const std::string_view code = without_end_branch(entry);
    // The loader's runs from mov %rsp, %rdi to jmp *%r12. A program's clears rbp, and ends with a call.
    if (code.starts_with("\x48\x89\xe7"sv)) return up_to(Flow::IndirectJump, Flow::IndirectJump);
    return code.starts_with("\x31\xed"sv) || code.starts_with("\x48\x31\xed"sv) ? up_to(Flow::Call, Flow::IndirectCall)
                                                                                : 0;
  }

  std::optional<i32> pushed_before(CodeAround code) const override {
    const std::string_view next = without_end_branch(code.after);
    const bool leaves = next.starts_with('\xc3') || next.starts_with('\xc2') || next.starts_with("\xf3\xc3"sv) ||
                        next.starts_with("\xff\x25"sv) || next.starts_with("\xf2\xff\x25"sv);
    // A stub may build a frame after other pushes, but then what is on top is no return address.
    if (leaves || starts_with_prologue(next)) return 0;
    if (code.before.ends_with(kPushRbp) && starts_with_move_to_rbp(code.after)) return 8;
    return std::nullopt;
  }

  // A lazy stub pushes its index and jumps to the header, which pushes a word of the GOT and jumps to the loader.
  i32 pushed_in_plt(CodeAround code) const override {
    const std::string_view next = code.after.substr(code.after.starts_with('\xf2') ? 1 : 0);
    if (next.starts_with("\xff\x35"sv) || (next.starts_with('\xe9') && byte_back(code.before, 5) == 0x68)) return 8;
    return byte_back(code.before, 6) == 0xff && byte_back(code.before, 5) == 0x35 ? 16 : 0;
  }

  size_t frameless_suffix(std::string_view code) const override {
    for (size_t start = code.size(); start-- > 0;) {
      const std::string_view rest = code.substr(start);
      if (rest[0] != kMoveRspToRbp[0]) continue;
      const auto is_here = [&](std::string_view opcode) { return rest.starts_with(opcode); };
      if (is_here(kSubtractFromRsp) || is_here(kSubtractFromRspFar) || is_here(kAdd128BelowRsp) ||
          std::any_of(std::begin(kFramePointerSetters), std::end(kFramePointerSetters), is_here)) {
        return rest.size() - 1;
      }
    }
    return code.size();
  }

  bool sets_frame_pointer(std::string_view function) const override {
    return function.find(kMoveRspToRbp) != std::string_view::npos ||
           function.find(kMoveRspToRbpReversed) != std::string_view::npos;
  }

  // It begins by making a frame, and no pop %rbp or leave can have come just before.
  bool is_surely_in_frame(std::string_view function) const override {
    const std::string_view recent = function.substr(function.size() - std::min<size_t>(function.size(), 24));
    return starts_with_prologue(without_end_branch(function)) &&
           recent.find_first_of("\x5d\xc9"sv) == std::string_view::npos;
  }
};

}  // namespace

const InstructionSet& x86_64_instructions() {
  static const X86Instructions instructions;
  return instructions;
}

}  // namespace prof
