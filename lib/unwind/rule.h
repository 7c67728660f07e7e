// How to get from one address in a program to its caller.
#pragma once

#include "unwind/registers.h"

namespace prof {

// The canonical frame address (CFA) is sp as it was before the call. Registers are saved at offsets from it, and an
// offset of 0 means that the register still has the caller's value.
struct FrameLayout {
  u8 cfa_register = 0;
  // In a realigned frame, the sum is where the CFA is kept, and the frame pointer points at the caller's.
  bool cfa_is_stored = false;
  i32 cfa_offset = 0;
  i32 return_offset = 0;
  i32 fp_offset = 0;
  std::array<std::int16_t, kMostCalleeSaved> saved_words{};  // in the order of CallingConvention::callee_saved
};

// Of a function that has not touched the stack, or has pushed `pushed` bytes.
FrameLayout frameless_layout(const CallingConvention& convention, i32 pushed = 0);

struct UnwindRule {
  enum class Kind : u8 {
    Layout,
    General,  // the table needs libunwind
    NoTable,
    Signal,  // the trampoline that a handler returns to
    Root,
    Stop,  // the code switches stacks, or its table cannot be used
    NotCode,
    // As in RuntimeStep.
    Injected,
    Switch,
    BareSwitch,
    Callback,
    Growth,
    Handover,
  };
  // What comes before a return address.
  enum class Call : u8 { None, Direct, Indirect, Unseen };
  // What is known of the frame pointer, in code with no table.
  enum class Evidence : u8 {
    None,      // it may be some caller's, or no pointer at all
    Habit,     // such code sets it before it calls
    Prologue,  // this function has set it
  };

  static constexpr u16 kWholeFunction = 0xffff;

  Kind kind = Kind::NotCode;
  Call call = Call::None;
  Evidence evidence = Evidence::None;
  // The frame pointer points at the caller's, and the return address follows that: the kernel's walk is right here.
  bool has_frame_record = false;
  bool is_trampoline = false;  // returned to, though it called nothing
  bool after_clone = false;    // a new thread starts here too, with a result of 0
  bool lacks_file = false;
  // Of the code just before, which makes no room on the stack and does not set the frame pointer; or kWholeFunction.
  u16 frameless_bytes = 0;
  i32 call_displacement = 0;  // from the return address to the target of a direct call
  FrameLayout layout;

  bool can_be_returned_to() const { return call != Call::None || is_trampoline; }
};

// Turns `registers` into the caller's, given the CFA. False if the return address cannot be had. Only with
// `all_registers` are the callee-saved ones kept, beyond the frame pointer.
inline bool leave_frame(const CallingConvention& convention, const FrameLayout& layout, u64 cfa, bool all_registers,
                        Registers& registers, StackCopy& stack) {
  const u64 sp = registers.values[convention.sp];
  // An epilogue's table does not say that a register has been popped, but its slot is then below sp.
  const auto is_saved = [&](i64 offset) { return offset != 0 && cfa + offset >= sp; };
  const auto restore = [&](unsigned number, i64 offset) {
    if (!is_saved(offset)) return;
    u64 word = 0;
    if (stack.read(cfa + offset, word)) {
      registers.set(number, word);
    } else {
      registers.forget(number);
    }
  };

  u64 return_address = registers.values[convention.return_column];
  if (is_saved(layout.return_offset) ? !stack.read(cfa + layout.return_offset, return_address)
                                     : !registers.has(convention.return_column)) {
    return false;
  }
  restore(convention.fp, layout.fp_offset);
  u32 kept = u32{1} << convention.fp;
  for (size_t index = 0; all_registers && index < convention.callee_saved.size(); ++index) {
    restore(convention.callee_saved[index], layout.saved_words[index] * 8);
    kept |= u32{1} << convention.callee_saved[index];
  }
  registers.known &= kept;
  registers.set(convention.sp, cfa);
  registers.pc = return_address & convention.address_mask;
  return true;
}

}  // namespace prof
