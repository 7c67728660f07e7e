#include "runtimes/go/cgo_layout.h"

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
bool find_g(PagedFile& code, const Function& asmcgocall, CgoLayout& layout) {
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

std::optional<CgoLayout> find_cgo_layout(const ElfFile& file) {
  const std::optional<Module> module =
      file.header().e_machine == EM_X86_64 && may_have_c_code(file) ? find_module(file) : std::nullopt;
  if (!module) return std::nullopt;
  FunctionTable table(file, *module);
  Function cgocall;
  Function sigpanic;
  Function asmcgocall;
  Function cgocallback;
  Function systemstack;
  Function goexit;
  // A wrapper for the other calling convention has its function's name, and comes later.
  const std::pair<std::string_view, Function*> wanted[] = {
      {"runtime.cgocall", &cgocall},         {"runtime.sigpanic", &sigpanic},       {"runtime.asmcgocall", &asmcgocall},
      {"runtime.cgocallback", &cgocallback}, {"runtime.systemstack", &systemstack}, {"runtime.goexit", &goexit}};
  size_t missing = std::size(wanted);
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

  CgoLayout layout{module->code,           extent_of(cgocall), extent_of(asmcgocall),
                   extent_of(cgocallback), extent_of(goexit),  extent_of(sigpanic)};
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
  if (!compared || !find_g(code, asmcgocall, layout)) return std::nullopt;
  layout.goroutine_offset = code.word32(*compared);
  layout.callback_depth = frame_size(cgocallback);
  if (frame_size(asmcgocall) == 0) layout.frameless_depth = frame_size(cgocall);
  return table.is_damaged() ? std::nullopt : std::optional(layout);
}

}  // namespace prof::go
