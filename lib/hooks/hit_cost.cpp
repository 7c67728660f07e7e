#include "hooks/hit_cost.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/units.h"
#include "host/processes.h"

// Each takes 16 bytes, and starts with a landing pad.
asm(R"(
  .pushsection .text
  .balign 16
  .globl prof_empty_functions
  .hidden prof_empty_functions
prof_empty_functions:
)"
#if defined(__x86_64__)
    R"(
  .rept 2
  endbr64; push %rbp; pop %rbp; ret; .balign 16
  endbr64; mov %edi, %eax; ret; .balign 16
  .endr
  endbr64; nop; nop; ret
)"
#else
    R"(
  .rept 2
  hint #34; adr x0, .; ret; .balign 16
  hint #34; add x0, x0, #1; ret; .balign 16
  .endr
  hint #34; nop; nop; ret
)"
#endif
    ".popsection");
extern "C" const char prof_empty_functions[];

namespace prof {
namespace {

constexpr u64 kEmptyFunctionBytes = 16;
constexpr u64 kEmptyEntry = 4;
#if defined(__x86_64__)
constexpr u64 kSecondNop = 5;
constexpr u64 kEmptyReturn = 6;
#else
constexpr u64 kSecondNop = 8;
constexpr u64 kEmptyReturn = 8;
#endif

// The fastest of several rounds, which leaves out those that were interrupted.
__attribute__((no_sanitize("undefined"))) u64 time_empty_call_ns(pid_t (*call)()) {
  constexpr int kRounds = 8;
  constexpr u64 kCalls = 32;
  u64 least_ns = ~u64{0};
  for (int round = 0; round < kRounds; ++round) {
    const u64 start_ns = monotonic_ns();
    for (u64 calls = 0; calls < kCalls; ++calls) call();
    least_ns = std::min(least_ns, monotonic_ns() - start_ns);
  }
  return least_ns / kCalls;
}

}  // namespace

// See branch_setup_xol_ops and push_setup_xol_ops on x86, and arm_probe_decode_insn.
bool kernel_emulates(const Site& site) {
  std::array<u8, 4> code{};
  if (!read_at(site.file->fd.get(), site.offset, code)) return false;
#if defined(__x86_64__)
  const auto is_push = [](u8 opcode) { return (opcode & 0xf8) == 0x50; };
  const bool is_conditional = (code[0] & 0xf0) == 0x70 || (code[0] == 0x0f && (code[1] & 0xf0) == 0x80);
  const bool is_branch = code[0] == 0xe8 || code[0] == 0xe9 || code[0] == 0xeb || is_conditional;
  return is_push(code[0]) || (code[0] == 0x41 && is_push(code[1])) || is_branch || code[0] == 0x90;
#else
  const u32 instruction = load<u32>(code.data());
  const bool is_address = (instruction & 0x1f000000) == 0x10000000;
  const bool is_branch = (instruction & 0x5c000000) == 0x14000000;
  return is_address || is_branch;
#endif
}

Result<EmptyFunctions> EmptyFunctions::find(const Roots& roots) {
  const auto first = reinterpret_cast<u64>(prof_empty_functions);
  const std::vector<ProcessMapping> mappings = PROF_TRY(read_mappings(roots, ::getpid()));
  const auto text = std::ranges::find_if(mappings, [&](const ProcessMapping& mapping) { return first < mapping.end; });
  if (text == mappings.end()) return fail("prof's own code is not among its mappings");
  Fd program = PROF_TRY(open_file(roots.proc + "/self/exe"));
  ProbedFile file{std::move(program), text->path, makedev(text->device_major, text->device_minor), text->inode};
  return EmptyFunctions(std::make_shared<ProbedFile>(std::move(file)), first - text->start + text->file_offset);
}

Site EmptyFunctions::entry(size_t function) const {
  return {file_, offset_ + function * kEmptyFunctionBytes + kEmptyEntry};
}

Site EmptyFunctions::second_no_op() const { return {file_, offset_ + 4 * kEmptyFunctionBytes + kSecondNop}; }

Site EmptyFunctions::exit(size_t function) const {
  return {file_, offset_ + function * kEmptyFunctionBytes + kEmptyReturn};
}

u64 EmptyFunctions::time_call_ns(size_t function) {
  const u64 address = reinterpret_cast<u64>(prof_empty_functions) + function * kEmptyFunctionBytes;
  return time_empty_call_ns(reinterpret_cast<pid_t (*)()>(address));  // NOLINT(*-no-int-to-ptr)
}

u64 EmptyFunctions::time_system_call_ns() { return time_empty_call_ns(::getppid); }

Result<std::unique_ptr<Hooks>> open_own_hooks(Kernel& kernel, const Roots& roots) {
  const Target self = PROF_TRY(resolve_target({.pids = {::getpid()}, .inherit = false}, std::nullopt, roots));
  return Hooks::open(self, {}, kernel, roots);
}

Result<HitCosts> measure_hit_costs(Kernel& kernel, const Roots& roots) {
  const EmptyFunctions empty = PROF_TRY(EmptyFunctions::find(roots));
  const std::unique_ptr<Hooks> hooks = PROF_TRY(open_own_hooks(kernel, roots));
  const std::array sites{empty.entry(0), empty.entry(1)};
  PROF_TRY(hooks->add(sites, Hooks::Moment::AtSite, 1, [](bpf::Assembler& /*code*/, bpf::Label /*done*/) {}));
  return HitCosts{EmptyFunctions::time_call_ns(0), EmptyFunctions::time_call_ns(1)};
}

}  // namespace prof
