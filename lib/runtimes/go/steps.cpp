#include "runtimes/go/steps.h"

#include <algorithm>

namespace prof::go {
namespace {

using Kind = RuntimeStep::Kind;

constexpr i32 kDeepestFrame = 1 << 30;
constexpr u64 kLongestSwitch = 4 << 10;
constexpr u64 kLongestCaller = 64 << 10;

// The opcodes of x86-64's instructions between rbp and N(%rsp).
constexpr u8 kStoreRbp = 0x89;
constexpr u8 kLoadRbp = 0x8b;
constexpr u8 kPointRbp = 0x8d;

// The size of that instruction, if it is at `address` with `offset` as its N; else 0.
u64 rbp_instruction(PagedFile& code, u64 address, u8 opcode, i32 offset) {
  const bool is_short = offset < 128;
  const u32 start = 0x24000048 | u32{opcode} << 8 | (is_short ? 0x6cU : 0xacU) << 16;
  const unsigned size = is_short ? 1 : 4;
  return code.word32(address) == start && code.number(address + 4, size) == static_cast<u32>(offset) ? 4 + size : 0;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::optional<RuntimeStep> Steps::at(u64 address, bool is_return) {
  if (machine_ != EM_X86_64 && machine_ != EM_AARCH64) return std::nullopt;
  const auto function = table_.function_at(address - is_return);
  if (!function) return std::nullopt;
  const auto depth = table_.stack_depth(*function, address - is_return);
  if (!depth || depth->value < 0 || depth->value > kDeepestFrame) return RuntimeStep{Kind::Stop};
  RuntimeStep step = machine_ == EM_X86_64 ? x86_frame(*function, address, is_return, depth->value)
                                           : arm_frame(address, is_return, depth->value);
  step.kind = kind_of(*function, address, step);
  if (leaves_stale_arm_fps()) {
    step.has_frame_record = false;
    if (step.kind == Kind::Switch || step.kind == Kind::Callback) step.kind = Kind::Stop;
  }
  // A goroutine's first function returns to goexit's second instruction.
  step.is_planted = function->name == "runtime.goexit" ? address == function->start + (machine_ == EM_X86_64 ? 1 : 4)
                                                       : function->name == "runtime.systemstack_switch" && !is_return;
  return step;
}

// From Go 1.21 a frame begins with a push of rbp. Before, and in hand-made frames, sp moves first and rbp is stored.
RuntimeStep Steps::x86_frame(const Function& function, u64 address, bool is_return, i32 depth) {
  RuntimeStep step{.frame_size = depth + 8, .return_offset = -8};
  // Their caller points rbp at a record whose return address is the one that the call pushes.
  if (is_among(function.name, {"runtime.duffzero", "runtime.duffcopy"})) {
    step.fp_offset = -16;
    step.has_frame_record = true;
  }
  const auto entry = depth != 0 ? table_.stack_depth(function, function.start) : std::nullopt;
  const auto first = entry ? table_.stack_depth(function, entry->end) : std::nullopt;
  if (!first || first->value < 8) return step;
  const u64 moved = entry->end;
  const i32 slot = first->value - 8;
  if (slot == 0 && code_.byte(moved - 1) == 0x55) {
    step.fp_offset = -16;
    step.has_frame_record = address != moved && code_.number(moved, 3) == 0xe58948;  // mov %rsp, %rbp
    return step;
  }
  const bool is_at_sp = slot == 0 && code_.word32(moved) == 0x242c8948;  // mov %rbp, (%rsp)
  const u64 size = is_at_sp ? 4 : rbp_instruction(code_, moved, kStoreRbp, slot);
  if (size == 0 || address == moved) return step;
  step.fp_offset = -16;
  const bool is_set = is_at_sp ? code_.word32(moved + size) == 0x242c8d48  // lea (%rsp), %rbp
                               : rbp_instruction(code_, moved + size, kPointRbp, slot) != 0;
  const bool is_restored = !is_return && (is_at_sp ? code_.word32(address - size) == 0x242c8b48
                                                   : rbp_instruction(code_, address - size, kLoadRbp, slot) != 0);
  step.has_frame_record = is_set && address != moved + size && !is_restored;
  return step;
}

// The link register is saved at sp, and the frame pointer just below it.
RuntimeStep Steps::arm_frame(u64 address, bool is_return, i32 depth) {
  if (depth == 0) return {};
  constexpr u32 kSetFp = 0xd10023fd;  // sub x29, sp, #8
  const u32 before = code_.word32(address - 4);
  const bool is_unset = code_.word32(address) == kSetFp || code_.word32(address + 4) == kSetFp;
  // ldp x29, x30, [sp, #-8]; ldur x29, [sp, #-8]; add x29, sp, #N
  const bool is_restored = before == 0xa97ffbfd || before == 0xf85f83fd || (before & 0xff8003ff) == 0x910003fd;
  return {.frame_size = depth,
          .return_offset = -depth,
          .fp_offset = -depth - 8,
          .has_frame_record = is_return || (!is_unset && !is_restored)};
}

RuntimeStep::Kind Steps::kind_of(const Function& function, u64 address, const RuntimeStep& frame) {
  const std::string_view name = function.name;
  if (function.is_outermost && name != "runtime.sigtramp") return Kind::Root;
  if (is_among(name, {"runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0"})) return Kind::Injected;
  if (address == function.start) return Kind::Sized;
  if (name == "runtime.morestack" && keeps_fp_for_call(address)) return Kind::Growth;
  // It also hands the goroutine over to the scheduler, when that has asked for it.
  if (name == "runtime.newstack" && !follows_call_that_grows(address)) return Kind::Handover;
  // They leave the goroutine for good. It may be running on another thread by now, or have a new stack.
  if (is_among(name, {"runtime.mcall", "runtime.morestack", "gogo"})) return Kind::Root;
  if (name == "runtime.cgocallback") return frame.has_frame_record ? Kind::Callback : Kind::Sized;
  return function.writes_sp ? kind_of_switch(function, address, frame) : Kind::Sized;
}

RuntimeStep::Kind Steps::kind_of_switch(const Function& function, u64 address, const RuntimeStep& frame) {
  const std::string_view name = function.name;
  if (name == "runtime.clone") return follows_system_call(address) ? Kind::AfterClone : Kind::Stop;
  // Other assembly may use the frame pointer for anything.
  const bool is_runtimes = name.starts_with("runtime.") || is_among(name, {"time.now", "racecall"});
  if (!is_runtimes || name == "runtime.switchToCrashStack0") return Kind::Stop;
  if (frame.has_frame_record) return has_loaded_arm_fp(function, address) ? Kind::Stop : Kind::Switch;
  const auto entry = table_.stack_depth(function, function.start);
  const bool makes_frame = entry && entry->end - function.start < table_.code_size(function);
  if (makes_frame) return Kind::Sized;  // this is its prologue or epilogue
  const bool keeps_fp = machine_ == EM_X86_64 && is_among(name, {"runtime.systemstack", "runtime.asmcgocall"});
  return keeps_fp ? Kind::BareSwitch : Kind::Stop;
}

// Later versions clear it between the two instructions.
bool Steps::keeps_fp_for_call(u64 address) {
  constexpr u64 kLoadSpAndCall = 0xe8'38638b48;  // mov 56(%rbx), %rsp; call
  return machine_ == EM_X86_64 && code_.number(address - 9, 5) == kLoadSpAndCall;
}

bool Steps::follows_call_that_grows(u64 address) {
  const auto target = machine_ == EM_X86_64 ? target_of_call_before(address) : std::nullopt;
  const auto callee = target ? table_.function_at(*target) : std::nullopt;
  return callee && is_among(callee->name, {"runtime.copystack", "runtime.findfunc", "runtime.funcMaxSPDelta",
                                           "runtime.newstack"});  // the last from its wrapper of the same name
}

bool Steps::follows_system_call(u64 address) {
  return machine_ == EM_X86_64 ? code_.number(address - 2, 2) == 0x050f : code_.word32(address - 4) == 0xd4000001;
}

// Some switches take the system stack's frame pointer too, which breaks the chain.
bool Steps::has_loaded_arm_fp(const Function& function, u64 address) {
  if (machine_ != EM_AARCH64) return false;
  if (address - function.start > kLongestSwitch) return true;
  for (u64 at = function.start; at < address; at += 4) {
    if ((code_.word32(at) & 0xffc003ff) == 0xf940039d) return true;  // ldr x29, [x28, #N]
  }
  return false;
}

// Before Go 1.21, which did away with gentraceback, a stack that has moved keeps frame pointers into its old place.
// Another goroutine's frames may be there by now.
bool Steps::leaves_stale_arm_fps() {
  constexpr u32 kReach = 8'000;  // the runtime comes first, and its assembly after the rest of it
  if (machine_ != EM_AARCH64) return false;
  for (u32 index = 0; !leaves_stale_fps_; ++index) {
    const auto function = index < kReach ? table_.function_number(index) : std::nullopt;
    if (!function || function->name == "runtime.goexit") {
      leaves_stale_fps_ = false;
    } else if (function->name == "runtime.gentraceback") {
      leaves_stale_fps_ = true;
    }
  }
  return *leaves_stale_fps_;
}

std::optional<u64> Steps::hidden_caller(u64 address, u64 callee, u64 outer) {
  constexpr size_t kMostRemembered = 20'000;
  if (hidden_callers_.size() == kMostRemembered) hidden_callers_.clear();
  const auto [known, added] = hidden_callers_.try_emplace({address, callee, outer});
  if (added) known->second = find_hidden_caller(address, callee, outer);
  return known->second;
}

// It is the function that was called from `outer`. Where that call does not tell, as at the start of a goroutine, it is
// the one that made the closure. Either way it must be seen to call the function at `address`.
std::optional<u64> Steps::find_hidden_caller(u64 address, u64 callee, u64 outer) {
  if (machine_ != EM_X86_64) return std::nullopt;
  const auto called = target_of_call_before(outer);
  const auto caller = called ? table_.function_at(*called) : maker_of_closure(callee);
  const auto hider = table_.function_at(address);
  if (!caller || !hider || caller->end - caller->start > kLongestCaller) return std::nullopt;
  std::vector<u64> returns;
  for (u64 at = caller->start + 5; at <= caller->end; ++at) {
    if (target_of_call_before(at) == hider->start) returns.push_back(at);
  }
  if (returns.empty()) return std::nullopt;
  // Of several calls none is known to be the one, so the frame gets the line on which the function begins.
  return returns.size() == 1 ? returns[0] : caller->start + 1;
}

// Bytes that only look like a call are most unlikely to lead to the start of a function.
std::optional<u64> Steps::target_of_call_before(u64 address) {
  if (code_.byte(address - 5) != 0xe8) return std::nullopt;
  const u64 target = address + static_cast<u64>(i64{static_cast<i32>(code_.word32(address - 4))});
  const auto function = table_.function_at(target);
  return function && function->start == target ? std::optional(target) : std::nullopt;
}

// "runtime.gcBgMarkWorker.func2" is laid out near "runtime.gcBgMarkWorker".
std::optional<Function> Steps::maker_of_closure(u64 address) {
  constexpr u32 kReach = 16;
  const auto closure = table_.function_at(address);
  const size_t suffix = closure ? closure->name.rfind(".func") : std::string::npos;
  if (suffix == std::string::npos) return std::nullopt;
  const std::string_view maker = std::string_view(closure->name).substr(0, suffix);
  for (u32 index = closure->index - std::min(closure->index, kReach); index <= closure->index + kReach; ++index) {
    if (auto function = table_.function_number(index); function && function->name == maker) return function;
  }
  return std::nullopt;
}

}  // namespace prof::go
