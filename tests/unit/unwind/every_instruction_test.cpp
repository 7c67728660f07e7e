// Steps a program under ptrace and unwinds at every instruction. The truth is a list of the calls that were executed.
#include <dlfcn.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>

#include "unit/unwind/unwinding.h"
#include "unwind/libunwind_step.h"
#include "unwind/rule_store.h"

namespace prof {
namespace {

TEST(Libunwind, LeavesExceptionsToLibgcc) {
  Dl_info info{};
  ASSERT_NE(::dladdr(::dlsym(RTLD_DEFAULT, "_Unwind_Resume"), &info), 0);
  EXPECT_FALSE(contains(info.dli_fname, "libunwind"));
}

#ifdef __x86_64__

struct SteppedStack : CapturedStack {
  std::vector<u64> calls;  // the sampled address, then the return addresses of calls made since stepping began
  CapturedStack next;      // once the instruction has run, unless a signal came
  size_t returns = 0;      // from the frames that there were at the start
};

class SteppedProgram {
 public:
  explicit SteppedProgram(const std::string& flags, const char* compiler = "gcc", const char* source = "stepped.c") {
    output_of(fmt::format("{} -O2 {} -o stepped {}", compiler, flags, workload_source(source)), directory_);
    const std::string path = directory_.path() + "/stepped";
    pid_ = ::fork();
    if (pid_ == 0) {
      if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) ::execle(path.c_str(), "stepped", nullptr, nullptr);
      ::_exit(1);
    }
    if (wait() != SIGTRAP) return;
    at_entry = capture();
    if (resume(PTRACE_CONT, 0) != SIGSTOP) throw std::runtime_error("the program did not stop");
    process.map_like(pid_);
    step_to_the_end();
  }
  SteppedProgram(const SteppedProgram&) = delete;
  ~SteppedProgram() {
    if (running_ && ::kill(pid_, SIGKILL) == 0) wait();
  }

  UnwoundProcess process{Architecture::X86_64};
  SteppedStack at_entry;
  std::vector<SteppedStack> stacks;  // empty where ptrace is forbidden

  // Given all of the first stack.
  static std::vector<u64> truth(const SteppedStack& stack, const std::vector<u64>& first) {
    std::vector<u64> all = stack.calls;
    all.insert(all.end(), first.begin() + static_cast<i64>(std::min(first.size(), 1 + stack.returns)), first.end());
    return all;
  }

 private:
  int wait() {
    int status = 0;
    running_ = ::waitpid(pid_, &status, 0) == pid_ && WIFSTOPPED(status);
    return running_ ? WSTOPSIG(status) : 0;
  }

  int resume(__ptrace_request how, long signal) { return ::ptrace(how, pid_, nullptr, signal) == 0 ? wait() : 0; }

  SteppedStack capture() const {
    user_regs_struct r{};
    ::ptrace(PTRACE_GETREGS, pid_, nullptr, &r);
    SteppedStack stack;
    stack.registers = {
        r.rip,
        {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
        0xffff};
    Buffer bytes(32 << 10);
    const iovec local{bytes.data(), bytes.size()};
    const iovec remote{reinterpret_cast<void*>(r.rsp), bytes.size()};
    stack.bytes.assign(bytes.begin(),
                       bytes.begin() + std::max<i64>(::process_vm_readv(pid_, &local, 1, &remote, 1, 0), 0));
    return stack;
  }

  void step_to_the_end() {
    struct Call {
      u64 returns_to;
      u64 sp_after;
    };
    std::vector<Call> calls;
    std::map<std::pair<u64, size_t>, int> visits;
    size_t returns = 0;
    SteppedStack now = capture();
    for (int signal = SIGTRAP; signal == SIGTRAP;) {
      now.calls = {now.registers.pc};
      for (auto call = calls.rbegin(); call != calls.rend(); ++call) now.calls.push_back(call->returns_to);
      now.returns = returns;
      const bool is_new = visits[{now.registers.pc, calls.size()}]++ == 0;
      if (is_new) stacks.push_back(now);

      const u64 pc = now.registers.pc;
      const u64 sp = now.registers.values[7];
      const bool is_ret = (::ptrace(PTRACE_PEEKTEXT, pid_, pc, nullptr) & 0xff) == 0xc3;
      const bool is_syscall = (::ptrace(PTRACE_PEEKTEXT, pid_, pc, nullptr) & 0xffff) == 0x050f;
      signal = resume(PTRACE_SINGLESTEP, 0);
      const bool enters_handler = signal == SIGUSR1;
      if (enters_handler) signal = resume(PTRACE_SINGLESTEP, SIGUSR1);
      now = capture();
      if (is_new && signal == SIGTRAP && !enters_handler && !is_syscall)
        stacks.back().next = {now.registers, now.bytes, pc};
      const u64 new_sp = now.registers.values[7];
      const u64 top = Cursor(now.bytes).u64();
      if (enters_handler) calls.push_back({pc, sp});
      if (enters_handler || (new_sp == sp - 8 && top - pc - 2 < 8 && now.registers.pc != top)) {
        calls.push_back({top, new_sp + 8});
      } else if (!calls.empty() && calls.back().returns_to == now.registers.pc && calls.back().sp_after == new_sp) {
        calls.pop_back();
      } else if (calls.empty() && is_ret) {
        ++returns;
      }
    }
  }

  TempDir directory_;
  pid_t pid_ = 0;
  bool running_ = false;
};

struct SteppedBuild {
  const char* name;
  const char* flags;
  const char* needs = "gcc";
  double least_whole = 1;
  const char* compiler = "gcc";
  const char* source = "stepped.c";
};

void PrintTo(const SteppedBuild& build, std::ostream* out) { *out << build.name; }

class EveryInstruction : public testing::TestWithParam<SteppedBuild> {};

TEST_P(EveryInstruction, GivesTheCallsThatWereMade) {
  if (!has_program(GetParam().needs)) GTEST_SKIP() << "needs " << GetParam().needs;
  SteppedProgram program(GetParam().flags, GetParam().compiler, GetParam().source);
  if (program.stacks.empty()) GTEST_SKIP() << "needs ptrace";
  UnwoundProcess& process = program.process;
  EXPECT_EQ(process.unwind(program.at_entry).end, StackEnd::Root);
  const UnwoundStack first = process.unwind(program.stacks[0]);
  ASSERT_EQ(first.end, StackEnd::Root) << process.describe(first.addresses);
  ASSERT_GT(program.stacks.size(), 400U);

  size_t whole = 0;
  for (const SteppedStack& stack : program.stacks) {
    const std::vector<u64> truth = SteppedProgram::truth(stack, first.addresses);
    const UnwoundStack found = process.unwind(stack, 65528, true);
    ASSERT_TRUE(process.is_true(found, truth));
    ASSERT_TRUE(found.end == StackEnd::Root || GetParam().least_whole < 1) << process.describe(found.addresses);
    whole += found.end == StackEnd::Root;
    ASSERT_EQ(process.unwind(stack, found.bytes_needed, true).addresses, found.addresses) << process.describe(truth);
    for (const size_t room : {0, 8, 48, 256}) {
      // Where the copy ends first, a stack is whole without the callers of main.
      UnwoundStack part = process.unwind(stack, room, true);
      if (part.addresses.size() + first.addresses.size() > truth.size()) part.end = StackEnd::CopyTooShort;
      ASSERT_TRUE(process.is_true(part, truth));
    }
  }
  RecordProperty("whole", fmt::format("{} of {}", whole, program.stacks.size()));
  EXPECT_GE(static_cast<double>(whole) / static_cast<double>(program.stacks.size()), GetParam().least_whole);
}

#define BARE "-fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer "

constexpr SteppedBuild without_tables(const char* name, const char* compiler, const char* flags) {
  return {name, flags, compiler, 0.97, compiler, "stepped_shapes.c"};
}

constexpr SteppedBuild kSteppedBuilds[] = {
    {"NoFramePointers", "-fomit-frame-pointer"},
    {"FramePointers", "-fno-omit-frame-pointer -fcf-protection -Wl,-z,ibtplt"},
    {"Static", "-static"},
    {"Gold", "-fuse-ld=gold -no-pie", "ld.gold"},
    {"Lld", "-fuse-ld=lld", "ld.lld"},
    // libunwind cannot take the realigned frame from this section, nor can a frame pointer be trusted everywhere.
    {"DebugFrame", "-g -gz -fno-asynchronous-unwind-tables", "gcc", 0.6},
    {"NoTables", "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables", "gcc", 0.97},
    {"NeitherTablesNorFramePointers", BARE "-s", "gcc", 0.97},
    without_tables("GccO0", "gcc", BARE "-O0 -s"),
    without_tables("GccO2", "gcc", BARE "-fstack-protector-all -fstack-clash-protection -fcf-protection"),
    without_tables("GccO3", "gcc", BARE "-O3 -s -fno-plt"),
    without_tables("GccOs", "gcc", BARE "-Os -s -no-pie -fno-pie"),
    without_tables("ClangO2", "clang", BARE "-s -fstack-clash-protection"),
    without_tables("ClangOz", "clang", BARE "-Oz -s"),
    without_tables("MuslDynamic", "musl-gcc", ""),
    without_tables("MuslStripped", "musl-gcc", BARE "-static -s"),
};
INSTANTIATE_TEST_SUITE_P(Builds, EveryInstruction, testing::ValuesIn(kSteppedBuilds),
                         [](const auto& each) { return each.param.name; });

// As PEBS samples: the address of one instruction, with the registers and the stack that it left.
TEST(PreciseSample, HasTheCallersOfItsOwnAddress) {
  for (const char* flags : {"-fomit-frame-pointer", "-fno-omit-frame-pointer -fcf-protection"}) {
    SteppedProgram program(flags);
    if (program.stacks.empty()) GTEST_SKIP() << "needs ptrace";
    UnwoundProcess& process = program.process;
    const std::vector<u64> first = process.unwind(program.stacks[0]).addresses;
    for (const bool with_kernel_walk : {true, false}) {
      double whole = 0;
      double all = 0;
      for (const SteppedStack& stack : program.stacks) {
        if (stack.next.precise_pc == 0) continue;
        const UnwoundStack found = process.unwind(stack.next, 65528, with_kernel_walk);
        EXPECT_TRUE(process.is_true(found, SteppedProgram::truth(stack, first))) << flags << with_kernel_walk;
        whole += found.end == StackEnd::Root;
        ++all;
      }
      // Without the kernel's chain, nothing says where a return went.
      EXPECT_GT(whole / all, with_kernel_walk ? 0.99 : 0.9) << flags;
    }
  }
}

TEST(CompactRules, AgreeWithLibunwindOnEveryFrame) {
  SteppedProgram program("-fomit-frame-pointer");
  if (program.stacks.empty()) GTEST_SKIP() << "needs ptrace";
  const UnwoundProcess& process = program.process;
  const CallingConvention& convention = process.convention;
  RuleStore store(Architecture::X86_64, process.model.images(), process.files());
  LibunwindStep libunwind(convention);
  std::map<UnwindRule::Kind, size_t> frames;

  for (const SteppedStack& captured : program.stacks) {
    Registers registers = captured.registers;
    StackCopy stack(registers.values[convention.sp], captured.bytes);
    for (bool is_return = false;;) {
      const Place place = process.task().user_place(registers.pc - is_return);
      const UnwindRule rule = store.rule_at({place.image, place.offset + is_return}, is_return);
      const auto frame = store.with_file(place.image, [&](FileRules& file) { return file.describe(place.offset); });
      if (rule.kind == UnwindRule::Kind::Root || !frame) break;
      SCOPED_TRACE(process.describe({&registers.pc, 1}));
      Registers theirs = registers;
      ASSERT_TRUE(libunwind.leave_frame(*frame, registers.pc - is_return, theirs, stack));
      if (rule.kind == UnwindRule::Kind::Layout) {
        const u64 cfa = registers.values[rule.layout.cfa_register] + rule.layout.cfa_offset;
        ASSERT_TRUE(leave_frame(convention, rule.layout, cfa, true, registers, stack));
      } else if (rule.kind == UnwindRule::Kind::Signal) {
        registers = read_signal_context(convention, registers.values[convention.sp], stack).value();
      } else {
        ASSERT_EQ(rule.kind, UnwindRule::Kind::General);
        registers = theirs;
      }
      ASSERT_EQ(registers.pc, theirs.pc);
      for (const unsigned number : {3, 6, 7, 12, 13, 14, 15}) {
        ASSERT_EQ(registers.has(number), theirs.has(number)) << number;
        ASSERT_TRUE(!theirs.has(number) || registers.values[number] == theirs.values[number]) << number;
      }
      is_return = rule.kind != UnwindRule::Kind::Signal;
      ++frames[rule.kind];
    }
  }
  EXPECT_GT(frames[UnwindRule::Kind::Layout], 5000U);
  EXPECT_GT(frames[UnwindRule::Kind::Signal], 50U);
  EXPECT_GT(frames[UnwindRule::Kind::General], 50U);
}

TEST(MissingFile, CutsTheStackAndSkipsNoFrame) {
  SteppedProgram program("-fno-omit-frame-pointer");
  if (program.stacks.empty()) GTEST_SKIP() << "needs ptrace";
  UnwoundProcess without(Architecture::X86_64);
  without.missing = "libc.so";
  const std::vector<u64> first = program.process.unwind(program.stacks[0]).addresses;
  without.model = std::move(program.process.model);
  for (const SteppedStack& stack : program.stacks) {
    const UnwoundStack found = without.unwind(stack, 65528, true);
    ASSERT_TRUE(without.is_true(found, SteppedProgram::truth(stack, first)));
    ASSERT_EQ(found.end, StackEnd::NoFile) << without.describe(found.addresses);
  }
}

TEST(DamagedStack, EndsWithinItsLimits) {
  SteppedProgram program("-fomit-frame-pointer");
  if (program.stacks.empty()) GTEST_SKIP() << "needs ptrace";
  std::mt19937_64 random(1);
  size_t cut = 0;
  for (CapturedStack stack : program.stacks) {  // NOLINT(performance-for-range-copy)
    const auto word = [&] { return stack.bytes.data() + random() % std::min<size_t>(stack.bytes.size() / 8, 64) * 8; };
    for (int swaps = 0; swaps < 16; ++swaps) store(word(), swaps % 4 == 0 ? random() : load<u64>(word()));
    const UnwoundStack found = program.process.unwind(stack, 65528, true);
    cut += is_cut(found.end);
    for (const u64 address : found.addresses) {
      ASSERT_NE(program.process.task().user_place(address - 1).image, ImageTable::kUnmapped);
    }
  }
  EXPECT_GT(cut, program.stacks.size() / 4);
}

#endif

}  // namespace
}  // namespace prof
