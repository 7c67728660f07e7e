#include "unit/sites/probed_program.h"

namespace prof {
namespace {

using SiteLines = ProbedProgram::Lines;

#ifdef __x86_64__
constexpr std::string_view kShapes = R"(
.macro function name
  .type \name, @function
  \name: .cfi_startproc
.endm
.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm
.globl main
function main; ret; end main
function two_returns; test %edi, %edi; je 1f; mov $0xc3c3c3c3, %eax; ret; 1: rep ret; end two_returns
function data_inside; lea 1f(%rip), %rax; jmp 2f; 1: .byte 0xc3, 0xc3; 2: ret; end data_inside
function data_and_call; call main; lea 1f(%rip), %rax; ret; 1: .byte 0xc3, 0xc3; end data_and_call
function switch
  lea 3f(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; notrack jmp *%rax
  1: ret
  2: inc %eax; ret
end switch
.section .rodata; 3: .long 1b - 3b, 2b - 3b; .text
function table_in_code
  lea 3f(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
  3: .long 0xc3c3c3c3
  ret
end table_in_code
function split; push %rbx; .cfi_adjust_cfa_offset 8; js split.cold; pop %rbx; .cfi_adjust_cfa_offset -8; ret; end split
function split.cold; .cfi_adjust_cfa_offset 8; pop %rbx; .cfi_adjust_cfa_offset -8; ret; end split.cold
function lone_jump; jmp two_returns; end lone_jump
function sleeps; mov $1000, %edi; jmp usleep@PLT; end sleeps
function sleeps_without_plt; jmp *usleep@GOTPCREL(%rip); end sleeps_without_plt
function sometimes_blind; test %edi, %edi; je 1f; jmp *%rsi; 1: ret; end sometimes_blind
function always_blind; jmp *8(%rdi); end always_blind
function loops; dec %edi; jnz loops; ret; end loops
function loops_blindly; dec %edi; jnz loops_blindly; js 1f; jmp *%rsi; 1: ret; end loops_blindly
function vector; vpbroadcastb %esi, %ymm16; lock incl (%rdi); xor %eax, %eax; ret; end vector
function skips_lock; je 1f; lock; 1: incl (%rdi); ret; end skips_lock
function overlaps; je 1f + 1; 1: mov $0x909090c3, %eax; ret; end overlaps
function unknown; .byte 0x06; ret; end unknown
function runs_on; inc %edi; nop; end runs_on
function guarded; mov %fs:6, %rax; call main; ret; nop; ret; end guarded
function spins; nop; 1: jmp 1b; end spins
function calls_leaf; call two_returns; call strlen@PLT; ret; end calls_leaf
function calls_pointer; call *%rdi; ret; end calls_pointer
function recurses; je 1f; call recurses; 1: ret; end recurses
function calls_longjmp; je 1f; call longjmp@PLT; 1: ret; end calls_longjmp
function switches_stack; mov %rsp, (%rdi); mov (%rsi), %rsp; ret; end switches_stack
function reads_caller; mov (%rsp), %rax; ret; end reads_caller
function pick; lea two_returns(%rip), %rax; lea switch(%rip), %rdx; cmove %rdx, %rax; ret; end pick
.type chosen, @gnu_indirect_function; .set chosen, pick
.section .note.GNU-stack, "", @progbits
)";

ProbedProgram& shapes() {
  static ProbedProgram program("app.s", kShapes, "cc -o app app.s");
  return program;
}

TEST(Exits, AreTheReturnsThatTheFlowReaches) {
  ProbedProgram& app = shapes();
  EXPECT_EQ(app.lines(app.body("two_returns").returns), (SiteLines{"two_returns: ret", "two_returns: repz"}));
  EXPECT_EQ(app.body("data_inside").returns.size(), 1U);
  EXPECT_EQ(app.body("data_and_call").returns.size(), 1U);
  EXPECT_EQ(app.lines(app.body("switch").returns), (SiteLines{"switch: ret", "switch: ret"}));
  EXPECT_TRUE(app.body("switch").blind_exits.empty());
  EXPECT_EQ(app.lines(app.body("split").returns), (SiteLines{"split: ret", "split.cold: ret"}));
  EXPECT_FALSE(app.body("split").returns.back().is_shared);
  EXPECT_EQ(app.lines(app.body("skips_lock").returns), SiteLines{"skips_lock: ret"});
  EXPECT_EQ(app.body("main").entry.offset, app.body("main").returns.at(0).offset);
}

TEST(Exits, FollowTailCalls) {
  ProbedProgram& app = shapes();
  const FunctionBody jump = app.body("lone_jump");
  EXPECT_EQ(app.line(jump.entry), "lone_jump: jmp");
  EXPECT_EQ(app.lines(jump.returns), (SiteLines{"two_returns: ret", "two_returns: repz"}));
  EXPECT_TRUE(jump.returns.at(0).is_shared);
  for (const char* name : {"sleeps", "sleeps_without_plt"}) {
    EXPECT_EQ(app.lines(app.body(name).returns).count("libc.so.6"), app.body("usleep").returns.size());
    EXPECT_EQ(app.body(name).returns.at(0).offset, app.body("usleep").returns.at(0).offset);
    EXPECT_TRUE(app.body(name).blind_exits.empty());
  }
  EXPECT_EQ(app.lines(app.body("runs_on").returns), (SiteLines{"guarded: ret", "guarded: ret"}));
  EXPECT_EQ(app.lines(app.body("sometimes_blind").blind_exits), SiteLines{"sometimes_blind: jmp"});
}

TEST(Exits, AreNeverGuessed) {
  const ProbedProgram& app = shapes();
  EXPECT_TRUE(contains(app.refusal("table_in_code"), "cannot be told from data"));
  EXPECT_TRUE(contains(app.refusal("overlaps"), "cannot probe the instruction that it returns with"));
  EXPECT_TRUE(contains(app.refusal("unknown"), "does not know its instruction"));
  EXPECT_TRUE(contains(app.refusal("always_blind"), "not known beforehand"));
  EXPECT_TRUE(contains(app.refusal("loops_blindly"), "starts with a loop"));
  EXPECT_TRUE(contains(app.refusal("spins"), "never returns"));
  EXPECT_TRUE(contains(app.refusal("split.cold"), "give split"));
  EXPECT_TRUE(contains(app.refusal("time"), "vDSO"));
  for (const char* name : {"_start", "longjmp", "vfork", "clone", "swapcontext"})
    EXPECT_TRUE(contains(app.refusal(name), "does not return once"));
}

TEST(Entries, AvoidWhatTheKernelCannotProbeAndTellOfLoops) {
  ProbedProgram& app = shapes();
  EXPECT_EQ(app.line(app.body("vector").entry), "vector: xor");
  EXPECT_TRUE(app.body("loops").entry_repeats);
  EXPECT_FALSE(app.body("recurses").entry_repeats);
  EXPECT_TRUE(contains(app.refusal("loops", TargetFiles::Need::Entries), "each turn"));
  for (const char* name : {"memcpy", "strlen", "strcasecmp"}) EXPECT_FALSE(app.find(name).at(0).bodies.empty());
  EXPECT_EQ(app.entries("chosen"), (SiteLines{"two_returns", "switch"}));
}

TEST(ReturnProbes, AreOnlyForCodeThatIsAllKnownAndKeepsItsStack) {
  const ProbedProgram& app = shapes();
  for (const char* name : {"calls_pointer", "recurses", "calls_longjmp", "switches_stack", "reads_caller", "loops",
                           "sometimes_blind", "sleeps"}) {
    EXPECT_FALSE(app.body(name).bears_return_probe) << name;
  }
  const std::string release = read_line("/proc/sys/kernel/osrelease").value();
  if (release.starts_with("6.11.") || release.starts_with("6.12.") || release.starts_with("6.13."))
    GTEST_SKIP() << "needs a kernel whose return probes are sure to pass seccomp";
  for (const char* name : {"two_returns", "lone_jump", "calls_leaf"})
    EXPECT_TRUE(app.body(name).bears_return_probe) << name;
}

TEST(Exits, OfAarch64AreFoundToo) {
  ProbedProgram app("app.c", R"(
    volatile int sink;
    __attribute__((noinline)) int leaf(int x) { return sink * x; }
    __attribute__((noinline)) int tail(int x) { return leaf(x + 1); }
    int cases(int x) {
      switch (x) { case 0: return sink; case 1: return sink * 7; case 2: return tail(3); case 3: sink = 5; return 1;
                   case 4: return sink ^ 9; case 5: return sink / 3; default: __builtin_unreachable(); }
    })",
                    "clang --target=aarch64-linux-gnu -O2 -funwind-tables -nostdlib -static -fuse-ld=lld -Wl,-e,cases "
                    "-o app app.c");
  app.objdump = "llvm-objdump -d --no-show-raw-insn app";
  EXPECT_EQ(app.lines(app.body("tail").returns), SiteLines{"leaf: ret"});
  const FunctionBody cases = app.body("cases");
  const std::string own = output_of(app.objdump + " --disassemble-symbols=cases | grep -cw ret", app.directory);
  EXPECT_EQ(app.lines(cases.returns).count("cases: ret"), parse_u64(trim(own)));
  EXPECT_EQ(app.lines(cases.returns).count("leaf: ret"), 1U);
  EXPECT_TRUE(cases.blind_exits.empty());
}
#endif

TEST(Exits, IncludeThoseOfExceptionHandlers) {
  ProbedProgram app("app.cpp", R"(
    [[gnu::noipa]] void fails(int x) { if (x) throw x; }
    extern "C" [[gnu::noipa]] int catches(int x) { try { fails(x); } catch (int y) { return y * 3; } return 0; }
    int main(int count, char**) { return catches(count); })",
                    "g++ -O2 -o app app.cpp");
  const FunctionBody body = app.body("catches");
  const std::string count =
      output_of("objdump -d app | awk '/>:$/ { own = /<catches/ } own && /\\tret/' | wc -l", app.directory);
  EXPECT_EQ(body.returns.size(), parse_u64(trim(count)));
  EXPECT_FALSE(body.bears_return_probe);
  EXPECT_FALSE(app.body("fails").bears_return_probe);
}

}  // namespace
}  // namespace prof
