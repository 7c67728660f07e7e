// Tables that would make libdw allocate without bound. Their functions get no rule, and the others keep theirs.
#include <sys/resource.h>

#include "unit/unwind/unwinding.h"
#include "unwind/cfi_table.h"

namespace prof {
namespace {

#ifdef __x86_64__

constexpr u64 kFirstFunction = 0x10000;

// Two functions of 16 bytes, of which the first has `directives`.
Buffer binary_with(std::string_view section, std::string_view directives) {
  const TempDir directory;
  directory.write("two.s", fmt::format(".cfi_sections {}\n"
                                       ".cfi_startproc\n{}\n.fill 16\n.cfi_endproc\n"
                                       ".cfi_startproc\n.fill 16\n.cfi_endproc\n",
                                       section, directives));
  output_of(fmt::format("gcc -shared -nostdlib -Wl,--eh-frame-hdr,-Ttext={:#x} -o two two.s", kFirstFunction),
            directory);
  const std::string content = must(read_file(directory.path() + "/two"));
  return {content.begin(), content.end()};
}

// Whether each function has a rule.
std::pair<bool, bool> described_in(Buffer binary, std::string_view section) {
  const auto open = section == ".eh_frame" ? CfiTable::from_eh_frame : CfiTable::from_debug_frame;
  const auto table = open(must(ElfFile::from_memory(std::move(binary))), convention_of(Architecture::X86_64));
  return {table->rule_at(kFirstFunction + 8).has_value(), table->rule_at(kFirstFunction + 24).has_value()};
}

TEST(DamagedTable, AFunctionPastTheLimitsHasNoRule) {
  const std::pair<std::string_view, bool> cases[] = {
      {".cfi_offset 255, -16", true},
      {".cfi_offset 256, -16", false},  // the assembler moves this one to a CIE
      {"nop; .cfi_undefined 1000000", false},
      {"nop; .cfi_escape 0x10, 0x80, 0x80, 0x40, 1, 0x30", false},
      {"nop; .cfi_escape 0x10, 3, 4, 0x0c, 7, 0xff, 0x7f", true},  // what looks like an instruction, in an expression
      {".rept 256; .cfi_remember_state; .endr", true},
      {".rept 257; .cfi_remember_state; .endr", false},
      {".rept 999; .cfi_remember_state; .cfi_restore_state; .endr", true},
      {".cfi_signal_frame", true},
  };
  for (const std::string_view section : {".eh_frame", ".debug_frame"}) {
    for (const auto& [directives, described] : cases) {
      EXPECT_EQ(described_in(binary_with(section, directives), section), std::pair(described, true))
          << section << ": " << directives;
    }
  }
}

TEST(DamagedTable, AnIndexThatLeadsElsewhereIsNotUsed) {
  Buffer binary = binary_with(".eh_frame", "");
  const u64 index = must(ElfFile::from_memory(binary)).section_named(".eh_frame_hdr")->header.sh_offset;
  binary.at(index + 16) += 4;  // the first function's FDE
  EXPECT_EQ(described_in(binary, ".eh_frame"), std::pair(true, true));
}

TEST(DamagedTable, NoRoomIsMadeForASizeThatIsOnlyClaimed) {
  Buffer binary = binary_with(".eh_frame", "");
  const ElfFile sound = must(ElfFile::from_memory(binary));
  const u64 header = sound.header().e_shoff + elf_ndxscn(sound.section_named(".eh_frame")->handle) * sizeof(Elf64_Shdr);
  store(&binary.at(header + offsetof(Elf64_Shdr, sh_size)), u64{250} << 20);
  const ElfFile damaged = must(ElfFile::from_memory(binary));
  const auto page_faults = [] {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  const long before = page_faults();
  EXPECT_EQ(CfiTable::from_eh_frame(damaged, convention_of(Architecture::X86_64)), nullptr);
  EXPECT_LT(page_faults() - before, 100);  // it would be 125 even in huge pages
}

#endif

}  // namespace
}  // namespace prof
