#include <elf.h>

#include "annotate/annotation.h"
#include "base/units.h"
#include "unit/support/profile_builder.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

constexpr u64 kCoreText = 0xffffffff81000000;
constexpr u64 kCoreModule = 0xffffffffc0000000;

// The kernel's text is "nop; call helper; ret; helper: ret", and the module's "call helper; ret".
std::string kcore_fixture() {
  const std::string code("\x90\xe8\x01\0\0\0\xc3\xc3\xe8\x02\0\0\xc1\xc3", 14);
  const Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_type = ET_CORE,
                          .e_machine = EM_X86_64,
                          .e_version = EV_CURRENT,
                          .e_phoff = sizeof header,
                          .e_ehsize = sizeof header,
                          .e_phentsize = sizeof(Elf64_Phdr),
                          .e_phnum = 2};
  constexpr u64 kCode = sizeof header + 2 * sizeof(Elf64_Phdr);
  const Elf64_Phdr segments[] = {{PT_LOAD, PF_X, kCode, kCoreText, 0, 8, 8},
                                 {PT_LOAD, PF_X, kCode + 8, kCoreModule, 0, 6, 6}};
  return std::string(as_text(bytes_of(header))).append(as_text(bytes_of(segments))) + code;
}

TEST(Kcore, IsReadOnlyInTheBootThatWasRecorded) {
  const TempDir dir;
  dir.write("proc/kcore", kcore_fixture());
  dir.write("proc/kallsyms",
            "ffffffff81000000 T _text\nffffffff81000000 T work\nffffffff81000007 T helper\nffffffff81000008 T _etext\n"
            "ffffffffc0000000 t loop_read\t[loop]\nffffffffc0000006 t loop_end\t[loop]\n");
  dir.write("proc/modules", "loop 4096 0 - Live 0xffffffffc0000000\n");
  dir.write("proc/sys/kernel/hostname", "here\n");
  dir.write("proc/sys/kernel/osrelease", "6.1.0\n");
  const auto annotate = [&](const Image& image, u64 start, const std::string& host, u64 ended_ns) {
    Profile profile = ProfileBuilder().add("work@k", 3).profile;
    profile.images[0].image = image;
    profile.locations[0].offset = profile.functions[0].start = start;
    const RecordedMachine machine{.hostname = host, .kernel_release = "6.1.0", .ended_by_ns = ended_ns};
    return Annotator({.roots = {dir.path() + "/sys", dir.path() + "/proc"}}, machine).annotate(profile, 0, 0);
  };
  const u64 now = clock_ns(CLOCK_REALTIME);
  Image kernel{.kind = Image::Kind::Kernel, .anchor_symbol = "_text", .anchor_address = kCoreText};

  const Annotation work = annotate(kernel, kCoreText, "here", now);
  ASSERT_EQ(work.instructions.size(), 3U);
  EXPECT_EQ(work.instructions[0].weight.samples, 3U);
  EXPECT_EQ(work.instructions[1].target_name, "helper");

  const Annotation read = annotate({.kind = Image::Kind::Module, .path = "[loop]"}, 0, "here", now);
  ASSERT_EQ(read.instructions.size(), 2U);
  EXPECT_EQ(read.instructions[0].address, kCoreModule);
  EXPECT_EQ(read.instructions[0].target_name, "helper");

  EXPECT_FALSE(annotate(kernel, kCoreText, "elsewhere", now).has_code);
  EXPECT_FALSE(annotate(kernel, kCoreText, "here", 1).has_code);
  kernel.anchor_address += 0x200000;
  EXPECT_FALSE(annotate(kernel, kCoreText, "here", now).has_code);
}

}  // namespace
}  // namespace prof
