// The few instructions that unwinding has to recognise. Nothing here decodes a whole instruction stream: x86-64's
// cannot be read backwards, so bytes that merely look like an instruction must never lead to a wrong frame alone.
#pragma once

#include "unwind/rule.h"

namespace prof {

// The code on either side of an address.
struct CodeAround {
  std::string_view before;
  std::string_view after;
};

struct CallSite {
  UnwindRule::Call kind = UnwindRule::Call::None;
  i32 displacement = 0;
};

struct InstructionEffect {
  enum class Kind : u8 { Unknown, Other, Call, Return, Jump, MovesStack };
  Kind kind = Kind::Unknown;
  u8 size = 0;  // of one that moves the stack
};

class InstructionSet {
 public:
  virtual CallSite call_before(CodeAround code) const = 0;
  // Of the instruction that `code` starts with. Only x86-64 has samples that need it.
  virtual InstructionEffect effect_of(std::string_view /*code*/) const { return {}; }
  virtual bool is_signal_return(CodeAround code) const = 0;
  // Where makecontext makes the first function of a new stack return to.
  virtual bool is_context_exit(CodeAround code) const = 0;
  // Between the C library's clone system call and the branch that parts the child from the parent.
  virtual bool is_after_clone(CodeAround code) const = 0;
  // In the child's part of musl's clone, which has no table to say that it is a root.
  virtual bool is_thread_start(CodeAround code) const = 0;
  // The size of the start-up routine at a file's entry point; 0 if that is some other code.
  virtual size_t start_routine_size(std::string_view entry) const = 0;

  // For code with no table: the bytes on the stack besides the return address, where the next instruction tells.
  virtual std::optional<i32> pushed_before(CodeAround code) const = 0;
  // The same in a PLT, where it is always known.
  virtual i32 pushed_in_plt(CodeAround code) const = 0;
  // How many of the last bytes neither make room on the stack nor set the frame pointer.
  virtual size_t frameless_suffix(std::string_view code) const = 0;
  // Each takes a function up to some address.
  virtual bool sets_frame_pointer(std::string_view function) const = 0;
  virtual bool is_surely_in_frame(std::string_view function) const = 0;

 protected:
  ~InstructionSet() = default;
};

const InstructionSet& x86_64_instructions();
const InstructionSet& aarch64_instructions();

}  // namespace prof
