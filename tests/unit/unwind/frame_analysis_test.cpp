// Libraries that have unwind tables give the answers for the analysis, which does not read them.
#include "unwind/frame_analysis.h"

#include <dlfcn.h>

#include "unit/unwind/unwinding.h"
#include "unwind/cfi_table.h"

namespace prof {
namespace {

#ifdef __x86_64__

struct Agreement {
  size_t asked = 0;
  size_t answered = 0;
  std::vector<std::string> wrong;
};

// With both sp and a frame pointer to go by, the two may choose differently, and cannot then be compared.
bool contradicts(const FrameLayout& found, const FrameLayout& table) {
  if (found.cfa_register != table.cfa_register || found.cfa_is_stored) return false;
  const auto fp_slot = [](const FrameLayout& layout) {
    return layout.cfa_register == 7 && layout.cfa_offset + layout.fp_offset < 0 ? 0 : layout.fp_offset;
  };
  return found.cfa_offset != table.cfa_offset ||
         (fp_slot(found) != 0 && fp_slot(table) != 0 && fp_slot(found) != fp_slot(table));
}

Agreement compare_with_tables(const std::string& path, size_t stride) {
  using Flow = InstructionStep::Flow;
  const ElfFile file = std::move(open_elf(path, {}).value().file);
  const CallingConvention& convention = convention_of(Architecture::X86_64);
  const auto table = CfiTable::from_eh_frame(file, convention);
  const FunctionStarts functions(file);
  CodeFlow code(file, functions);
  FrameAnalysis analysis(file, functions, convention);
  const GElf_Shdr& text = file.section_named(".text")->header;
  Agreement agreement;
  size_t count = 0;
  for (u64 next = text.sh_addr; next < text.sh_addr + text.sh_size;) {
    const u64 address = next;
    const InstructionStep step = code.step_at(address);
    next += std::max<u64>(step.size, 1);
    if (step.flow == Flow::Padding || ++count % stride != 0) continue;
    const auto expected = table->rule_at(address);
    if (!expected || expected->kind != UnwindRule::Kind::Layout) continue;
    const bool is_call = step.flow == Flow::Call || step.flow == Flow::IndirectCall;
    const auto found = analysis.rule_at(is_call ? next : address, is_call);
    ++agreement.asked;
    if (!found || found->kind != UnwindRule::Kind::Layout) continue;
    ++agreement.answered;
    if (contradicts(found->layout, expected->layout)) {
      agreement.wrong.push_back(
          fmt::format("{:x}:{}/{}", address, found->layout.cfa_offset, expected->layout.cfa_offset));
    }
  }
  return agreement;
}

TEST(FrameAnalysis, AgreesWithTheTablesOfTheCppLibrary) {
  Dl_info library{};
  ASSERT_NE(::dladdr(::dlsym(RTLD_DEFAULT, "__cxa_demangle"), &library), 0);
  const Agreement agreement = compare_with_tables(library.dli_fname, 199);
  EXPECT_GT(agreement.asked, 500U);
  EXPECT_GT(agreement.answered, agreement.asked * 8 / 10);
  EXPECT_EQ(agreement.wrong, std::vector<std::string>());
}

// The pushed copy of the return address is right, but the caller's frame is not just above it.
TEST(FrameAnalysis, DoesNotTakeAFrameThatIsBeingRealignedForAnOrdinaryOne) {
  const TempDir directory;
  directory.write("a.s", R"(.text
lea 8(%rsp), %r10; and $-64, %rsp; push -8(%r10); push %rbp
mov %rsp, %rbp; push %r10; sub $56, %rsp; call leaf; mov -8(%rbp), %r10; leave; lea -8(%r10), %rsp; ret
leaf: ret
)");
  output_of("cc -shared -nostdlib -s a.s -o a", directory);
  const ElfFile file = std::move(open_elf(directory.path() + "/a", {}).value().file);
  const FunctionStarts functions(file);
  FrameAnalysis analysis(file, functions, convention_of(Architecture::X86_64));
  constexpr u64 kSecondLine = 14;
  const auto rule = analysis.rule_at(file.section_named(".text")->header.sh_addr + kSecondLine, false);
  EXPECT_EQ(rule.value_or(UnwindRule()).kind, UnwindRule::Kind::Stop);
}

#endif

TEST(InstructionStep, HasTheLengthOfEachKindOfEncoding) {
  using namespace std::string_view_literals;
  for (const std::string_view code : {
           "\x62\xe1\xfe\x48\x6f\x44\x16\xff"sv,      // vmovdqu64 -64(%rsi,%rdx), %zmm16
           "\x62\xf3\x7d\x20\x3f\x07\x00"sv,          // vpcmpeqb (%rdi), %ymm16, %k0
           "\xc5\xf8\x77"sv,                          // vzeroupper
           "\xc5\xf9\x70\xc0\x1b"sv,                  // vpshufd $27, %xmm0, %xmm0
           "\x66\x0f\x3a\x0f\xc1\x04"sv,              // palignr $4, %xmm1, %xmm0
           "\x66\xf7\x04\x24\x01\x02"sv,              // testw $0x201, (%rsp)
           "\x48\xb8\1\2\3\4\5\6\7\x08"sv,            // movabs
           "\x64\x48\x8b\x04\x25\x28\x00\x00\x00"sv,  // mov %fs:40, %rax
       }) {
    EXPECT_EQ(x86_64_step(std::string(code) + "\x90\x90", 0).size, code.size());
    EXPECT_EQ(x86_64_step(code.substr(0, code.size() - 1), 0).flow, InstructionStep::Flow::Stop);
  }
}

}  // namespace
}  // namespace prof
