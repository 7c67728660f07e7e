#include "runtimes/go/goroutine_layout.h"

#include <algorithm>

#include "elf/exported_symbols.h"
#include "runtimes/go/function_table.h"

namespace prof::go {
namespace {

// The runtime comes first, with fewer than 3,000 functions.
constexpr u32 kMostRuntimeFunctions = 8'000;
constexpr u64 kOpcodeReach = 256;

// Go's own linker exports cgo's entry points. Any other brings C's unwind tables, which Go has none of.
bool may_have_c_code(const ElfFile& file) {
  const auto has = [&](u32 type) { return std::ranges::count(file.segments(), type, &GElf_Phdr::p_type) != 0; };
  return has(PT_TLS) &&
         (has(PT_GNU_EH_FRAME) || file.section_named(".eh_frame") || ExportedSymbols(file).find("_cgo_topofstack"));
}

// The address after the first such bytes near the function's start.
std::optional<u64> find_opcode(PagedFile& code, const Function& function, u64 opcode, unsigned size) {
  for (u64 at = function.start; at < std::min(function.end, function.start + kOpcodeReach); ++at) {
    if (code.number(at, size) == opcode) return at + size;
  }
  return std::nullopt;
}

// asmcgocall begins by loading g into rdi.
bool find_g(PagedFile& code, const Function& asmcgocall, GoroutineLayout& layout) {
  const auto operand = [&](u64 address) { return i64{static_cast<i32>(code.word32(address))}; };
  if (const auto direct = find_opcode(code, asmcgocall, 0x253c8b4864, 5)) {  // mov %fs:N, %rdi
    layout.g_offset = operand(*direct);
    return true;
  }
  const auto indirect = find_opcode(code, asmcgocall, 0x398b4864, 4);  // mov %fs:(%rcx), %rdi
  if (!indirect) return false;
  const u64 loaded = *indirect - 4;
  const u64 opcode = code.number(loaded - 7, 3);
  if (opcode == 0xc1c748) layout.g_offset = operand(loaded - 4);                                  // mov $N, %rcx
  if (opcode == 0x0d8b48) layout.g_offset_slot = loaded + static_cast<u64>(operand(loaded - 4));  // mov N(%rip), %rcx
  return layout.g_offset != 0 || layout.g_offset_slot != 0;
}

Extent extent_of(const Function& function) { return {function.start, function.end - function.start}; }

}  // namespace

std::optional<GoroutineLayout> find_goroutine_layout(const ElfFile& file) {
  const std::optional<Module> module = file.header().e_machine == EM_X86_64 ? find_module(file) : std::nullopt;
  if (!module) return std::nullopt;
  FunctionTable table(file, *module);
  Function cgocall;
  Function sigpanic;
  Function asmcgocall;
  Function cgocallback;
  Function systemstack;
  Function goexit;
  Function morestack;
  Function morestack_noctxt;
  Function gosched;
  Function preempt_park;
  // A wrapper for the other calling convention has its function's name, and comes later.
  std::vector<std::pair<std::string_view, Function*>> wanted = {{"runtime.cgocall", &cgocall},
                                                                {"runtime.sigpanic", &sigpanic},
                                                                {"runtime.asmcgocall", &asmcgocall},
                                                                {"runtime.systemstack", &systemstack},
                                                                {"runtime.goexit", &goexit},
                                                                {"runtime.morestack", &morestack},
                                                                {"runtime.morestack_noctxt", &morestack_noctxt},
                                                                {"runtime.goschedImpl", &gosched},
                                                                {"runtime.preemptPark", &preempt_park}};
  const bool may_call_c = may_have_c_code(file);
  if (may_call_c) wanted.emplace_back("runtime.cgocallback", &cgocallback);
  size_t missing = wanted.size();
  for (u32 index = 0; missing != 0 && index < kMostRuntimeFunctions; ++index) {
    const std::optional<Function> function = table.function_number(index);
    if (!function) return std::nullopt;
    for (const auto& [name, found] : wanted) {
      if (function->name != name || !found->name.empty()) continue;
      *found = *function;
      --missing;
    }
  }
  if (missing != 0) return std::nullopt;

  GoroutineLayout layout{.code = module->code,
                         .cgocall = extent_of(cgocall),
                         .asmcgocall = extent_of(asmcgocall),
                         .cgocallback = extent_of(cgocallback),
                         .goexit = extent_of(goexit),
                         .sigpanic = extent_of(sigpanic),
                         .morestack = extent_of(morestack),
                         .morestack_noctxt = extent_of(morestack_noctxt),
                         .gosched = extent_of(gosched),
                         .preempt_park = extent_of(preempt_park),
                         .may_call_c = may_call_c};
  PagedFile& code = table.memory();
  const auto frame_size = [&](const Function& function) {
    i32 deepest = 0;
    std::optional<Run> run = Run{0, function.start};
    for (int runs = 0; runs < 3 && run && run->end < function.start + table.code_size(function); ++runs) {
      run = table.stack_depth(function, run->end);
      deepest = std::max(deepest, run ? run->value : 0);
    }
    return static_cast<u32>(deepest);
  };
  const auto compared = find_opcode(code, systemstack, 0x833b48, 3);  // cmp N(%rbx), %rax
  auto saved = find_opcode(code, morestack, 0x6f8948, 3);             // mov %rbp, N(%rdi)
  if (!saved) saved = find_opcode(code, morestack, 0x6e8948, 3);      // mov %rbp, N(%rsi)
  if (!compared || !saved || !find_g(code, asmcgocall, layout)) return std::nullopt;
  layout.goroutine_offset = code.word32(*compared);
  layout.saved_fp_offset = code.byte(*saved);
  if (may_call_c) layout.callback_depth = frame_size(cgocallback);
  if (frame_size(asmcgocall) == 0) layout.frameless_depth = frame_size(cgocall);
  return table.is_damaged() ? std::nullopt : std::optional(layout);
}

}  // namespace prof::go
