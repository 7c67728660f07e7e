#include "unwind/machine_code.h"

namespace prof {
namespace {

constexpr u32 kSupervisorCall = 0xd4000001;

// Instruction 0 is at the address, and -1 before it. Out of bounds it is 0, which is undefined.
u32 instruction(CodeAround code, i64 index) {
  const std::string_view side = index < 0 ? code.before : code.after;
  const u64 position = (index < 0 ? side.size() : 0) + index * 4;
  return position < side.size() ? Cursor(as_bytes(side.substr(position))).u32() : 0;
}

constexpr u32 move_to_x8(u32 value) { return 0xd2800008 | value << 5; }
bool is_branch_with_link(u32 word) { return word >> 26 == 0x25; }
bool is_hint(u32 word) { return (word & 0xfffff01f) == 0xd503201f; }  // nop, bti, paciasp and the like
bool is_return(u32 word) { return word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff; }
bool sets_x29_from_sp(u32 word) { return (word & 0xff8003ff) == 0x910003fd; }
bool subtracts_from_sp(u32 word) { return (word & 0xff8003ff) == 0xd10003ff; }
bool pushes(u32 word) { return (word & 0x3bc003e0) == 0x298003e0 || (word & 0x3be00fe0) == 0x38000fe0; }
bool pushes_frame_record(u32 word) { return (word & 0xffc07fff) == 0xa9807bfd; }
bool loads_frame_record(u32 word) { return (word & 0xfe407fff) == 0xa8407bfd; }

// How far back the latest such instruction is, in instructions; 0 if there is none.
template <typename Predicate>
size_t distance_back(std::string_view code, Predicate matches) {
  for (size_t distance = 1; distance <= code.size() / 4; ++distance) {
    if (matches(instruction({code, {}}, -static_cast<i64>(distance)))) return distance;
  }
  return 0;
}

class ArmInstructions final : public InstructionSet {
 public:
  CallSite call_before(CodeAround code) const override {
    const u32 word = instruction(code, -1);
    if (is_branch_with_link(word)) return {UnwindRule::Call::Direct, (static_cast<i32>(word << 6) >> 4) - 4};
    const bool indirect = (word & 0xfffffc1f) == 0xd63f0000 || (word & 0xfefff800) == 0xd63f0800;  // blr, blraa
    return {indirect ? UnwindRule::Call::Indirect : UnwindRule::Call::None};
  }

  bool is_signal_return(CodeAround code) const override {
    const auto starts_at = [&](i64 index) {
      return instruction(code, index) == move_to_x8(139) && instruction(code, index + 1) == kSupervisorCall;
    };
    return starts_at(0) || starts_at(-1) || starts_at(-2);
  }

  // mov x0, x19; cbnz x0, setcontext; b exit
  bool is_context_exit(CodeAround code) const override {
    const i64 first = is_hint(instruction(code, 0)) ? 1 : 0;
    const bool tests_and_goes_back = (instruction(code, first + 1) & 0xfffff01f) == 0xb5fff000;
    return instruction(code, first) == 0xaa1303e0 && tests_and_goes_back &&
           instruction(code, first + 2) >> 26 == 0x05 && call_before(code).kind == UnwindRule::Call::None;
  }

  // mov x8, #clone; svc 0; cmp x0, 0; b.eq child
  bool is_after_clone(CodeAround code) const override {
    const auto calls_at = [&](i64 index) {
      const u32 number = instruction(code, index - 1);
      return (number == move_to_x8(220) || number == move_to_x8(435)) && instruction(code, index) == kSupervisorCall &&
             instruction(code, index + 1) == 0xf100001f && (instruction(code, index + 2) & 0xff00001f) == 0x54000000;
    };
    // musl's has cbz x0, child; ret
    const bool is_musls = instruction(code, -2) == move_to_x8(220) && instruction(code, -1) == kSupervisorCall &&
                          instruction(code, 0) == 0xb4000040;
    return calls_at(-1) || calls_at(-2) || is_musls;
  }

  // ldp x1, x0, [sp], 16; blr x1; mov x8, #exit; svc 0
  bool is_thread_start(CodeAround code) const override {
    const auto starts_at = [&](i64 index) {
      return instruction(code, index) == 0xa8c103e1 && instruction(code, index + 1) == 0xd63f0020 &&
             instruction(code, index + 2) == move_to_x8(93);
    };
    return starts_at(0) || starts_at(-1) || starts_at(-2) || starts_at(-3);
  }

  // From mov x0, sp or mov x29, 0 to the first b or br.
  size_t start_routine_size(std::string_view entry) const override {
    const CodeAround code{{}, entry};
    const u32 first = instruction(code, is_hint(instruction(code, 0)) ? 1 : 0);
    if (first != 0x910003e0 && first != 0xd280001d) return 0;
    for (i64 index = 0; const u32 word = instruction(code, index); ++index) {
      if (word >> 26 == 0x05 || (word & 0xfffffc1f) == 0xd61f0000) return index * 4 + 4;
    }
    return 0;
  }

  std::optional<i32> pushed_before(CodeAround code) const override {
    const u32 next = instruction(code, is_hint(instruction(code, 0)) ? 1 : 0);
    if (is_return(next) || pushes_frame_record(next)) return 0;
    const u32 previous = instruction(code, -1);
    if (pushes_frame_record(previous)) return -(static_cast<i32>(previous << 10) >> 25) * 8;
    return std::nullopt;
  }

  // The header begins with stp x16, x30, [sp, -16]! and has four more instructions.
  i32 pushed_in_plt(CodeAround code) const override {
    const size_t distance = distance_back(code.before, [](u32 word) { return word == 0xa9bf7bf0; });
    return distance != 0 && distance <= 4 ? 16 : 0;
  }

  // A call counts too, since it overwrites the link register.
  size_t frameless_suffix(std::string_view code) const override {
    const size_t distance = distance_back(code, [](u32 word) {
      return subtracts_from_sp(word) || pushes(word) || sets_x29_from_sp(word) || is_branch_with_link(word);
    });
    return distance == 0 ? code.size() : distance * 4 - 4;
  }

  bool sets_frame_pointer(std::string_view function) const override {
    return distance_back(function, sets_x29_from_sp) != 0;
  }

  bool is_surely_in_frame(std::string_view function) const override {
    const size_t since_load = distance_back(function, loads_frame_record);
    return sets_frame_pointer(function.substr(0, 16)) && (since_load == 0 || since_load > 8);
  }
};

}  // namespace

const InstructionSet& aarch64_instructions() {
  static const ArmInstructions instructions;
  return instructions;
}

}  // namespace prof
