#include "base/cursor.h"
#include "elf/build_id.h"
#include "host/kernel_layout.h"
#include "unit/symbols/naming.h"

namespace prof {
namespace {

constexpr u64 kText = 0xffffffff81000000;
constexpr u64 kModules = 0xffffffffc0000000;
constexpr std::string_view kKallsyms =
    "0000000000000000 A fixed_percpu_data\n"
    "ffffffff81000000 T startup\n"
    "ffffffff81000000 T _stext\n"
    "ffffffff81000000 T _text\n"
    "ffffffff81000100 T __ia32_sys_getpid\n"
    "ffffffff81000100 T __x64_sys_getpid\n"
    "ffffffff81000110 t $x\n"
    "ffffffff81000200 W spin_lock\n"
    "ffffffff81000200 T __lock_text_start\n"
    "ffffffff81000300 T _etext\n"
    "ffffffff82000000 D jiffies\n"
    "ffffffffc0002080 t nat_out\t[nf_nat]\n"
    "ffffffffc0002010 t nat_in\t[nf_nat]\n"
    "ffffffffc0000000 t loop_read\t[loop]\n"
    "ffffffffc0100040 t bpf_prog_1_filter\t[bpf]\n";

std::string build_id_note(const Buffer& id) {
  Buffer note;
  Encoder out(note);
  for (const u32 type : {1U, 3U}) {
    out.u32(4);
    out.u32(static_cast<u32>(id.size()));
    out.u32(type);
    out.padded_text("GNU", 4);
    out.bytes(type == 3 ? id : Buffer(id.size()));
  }
  return std::string(as_text(note));
}

class KernelSymbols : public testing::Test {
 protected:
  KernelSymbols() {
    dir_.write("proc/kallsyms", kKallsyms);
    dir_.write("proc/modules",
               "nf_nat 4096 1 - Live 0xffffffffc0002000 (E)\nloop 65536 0 a,b, Live 0xffffffffc0000000\n");
    dir_.write("proc/sys/kernel/hostname", "here\n");
    dir_.write("proc/sys/kernel/osrelease", "6.1.0\n");
    dir_.write("sys/kernel/notes", build_id_note({1, 2, 3, 4}));
    dir_.write("sys/module/nf_nat/notes/.note.gnu.build-id", build_id_note({5, 6, 7, 8}));
  }
  ImageNames name(const Image& image, const std::vector<u64>& offsets) const {
    return Symbolizer(options_, machine_).name(image, offsets);
  }
  static Image kernel(u64 text = kText) {
    return {.kind = Image::Kind::Kernel, .path = "[kernel.kallsyms]", .anchor_symbol = "_text", .anchor_address = text};
  }

  TempDir dir_;
  SymbolOptions options_{.roots = {dir_.path() + "/sys", dir_.path() + "/proc"}};
  RecordedMachine machine_{"here", "6.1.0"};
};

TEST_F(KernelSymbols, ReadsTheLayout) {
  EXPECT_EQ(kernel_build_id(options_.roots), (Buffer{1, 2, 3, 4}));
  EXPECT_EQ(read_kernel_anchor(options_.roots).value().symbol, "_text");
  EXPECT_EQ(read_kernel_anchor(options_.roots).value().address, kText);
  const auto modules = read_kernel_modules(options_.roots);
  ASSERT_EQ(modules.size(), 2U);
  EXPECT_EQ(std::tie(modules[0].name, modules[0].start, modules[0].size), std::tuple("loop", kModules, 0x2000U));
  dir_.write("proc/kallsyms", "ffff800008010000 T _stext\nffff800008010040 T next\n");
  EXPECT_EQ(read_kernel_anchor(options_.roots).value().symbol, "_stext");
}

TEST_F(KernelSymbols, NamesCodeAndNothingElse) {
  const ImageNames names =
      name(kernel(), {kText - 1, kText, kText + 0x120, kText + 0x2ff, kText + 0x300, kText + 0x1000008, kModules + 8,
                      kModules + 0x1000, kModules + 0x100050, kModules + 0x200000});
  EXPECT_EQ(listed(names), "? startup __x64_sys_getpid spin_lock ? ? loop_read ? bpf_prog_1_filter ?");
  EXPECT_EQ(names.functions.at(1).start, kText + 0x100);
  EXPECT_EQ(names.functions.at(1).size, 0x100U);
  EXPECT_EQ(listed(name({.kind = Image::Kind::KernelSymbol, .path = "bpf_prog_2"}, {0, 9})), "bpf_prog_2 bpf_prog_2");
}

TEST_F(KernelSymbols, RelocatesOnlyTheKernelItselfForAnotherBoot) {
  constexpr u64 kSlide = 0x200000;
  const ImageNames names = name(kernel(kText + kSlide), {kText + kSlide + 0x204, kModules + 8, kModules + kSlide + 8});
  EXPECT_EQ(listed(names), "spin_lock ? ?");
  EXPECT_EQ(names.functions.at(0).start, kText + kSlide + 0x200);
  EXPECT_EQ(name(kernel(0), {kText}).problem, NameProblem::KernelRestricted);
  machine_.ended_by_ns = 1;
  EXPECT_EQ(listed(name(kernel(), {kText, kModules})), "startup ?");
}

TEST_F(KernelSymbols, NeverUsesAnotherKernelsSymbols) {
  const Image module{.kind = Image::Kind::Module, .path = "[loop]"};
  for (const RecordedMachine& other : {RecordedMachine{"here", "6.1.0", "", {9, 9, 9, 9}}, {"here", "6.2.0"}, {}}) {
    machine_ = other;
    EXPECT_EQ(listed(name(kernel(), {kText})), "?");
    EXPECT_EQ(name(kernel(), {kText}).problem, NameProblem::OtherKernel);
    EXPECT_EQ(name(module, {0}).problem, NameProblem::OtherKernel);
  }
  options_.kallsyms = dir_.write("copy", kKallsyms);
  EXPECT_EQ(listed(name(kernel(), {kText})), "startup");
  EXPECT_EQ(listed(name({.kind = Image::Kind::Module, .path = "[nf_nat]"}, {0x7f, 0x80})), "nat_in nat_out");
}

TEST_F(KernelSymbols, NamesModulesWhereTheyAreNow) {
  Image module{.kind = Image::Kind::Module, .path = "/lib/modules/6.1.0/nf-nat.ko.xz", .build_id = {5, 6, 7, 8}};
  EXPECT_EQ(listed(name(module, {0, 0x10, 0x90, 0xfe050})), "? nat_in nat_out ?");
  module.build_id[0] = 0;
  EXPECT_EQ(name(module, {0x10}).problem, NameProblem::FileDiffers);
  module.path = "[unloaded]";
  EXPECT_EQ(name(module, {0x10}).problem, NameProblem::FileMissing);
}

TEST_F(KernelSymbols, RestrictedAddresses) {
  dir_.write("proc/kallsyms", "0000000000000000 T _text\n0000000000000000 T startup\n");
  dir_.write("proc/modules", "loop 65536 0 - Live 0x0000000000000000\n");
  EXPECT_FALSE(read_kernel_anchor(options_.roots));
  EXPECT_TRUE(read_kernel_modules(options_.roots).empty());
  EXPECT_EQ(name(kernel(), {kText}).problem, NameProblem::KernelRestricted);
}

TEST_F(KernelSymbols, UsesAMatchingVmlinux) {
  dir_.write("k.s", ".text\n.globl _text\n_text: .skip 16\n.type work, %function\nwork: .skip 16\n.size work, 8\n");
  output_of("cc -nostdlib -static -Wl,-e,_text,--build-id=0x0a0b k.s -o vmlinux", dir_);
  options_.vmlinux = dir_.path() + "/vmlinux";
  machine_.kernel_build_id = {0xa, 0xb};
  EXPECT_EQ(listed(name(kernel(), {kText + 16, kText + 24})), "work ?");
  machine_.kernel_build_id = {0xa, 0xc};
  EXPECT_EQ(name(kernel(), {kText + 16}).problem, NameProblem::FileDiffers);
}

TEST_F(KernelSymbols, TheEndOfPaddingBelongsToTheFunctionAfterIt) {
  const std::vector<u64> offsets{kText + 30, kText + 31};
  dir_.write("proc/kallsyms", "ffffffff81000000 T _text\nffffffff81000010 t __pfx_work\nffffffff81000020 t work\n");
  EXPECT_EQ(listed(name(kernel(), offsets)), "__pfx_work work");
  dir_.write("k.s", ".text\n_text: .skip 16\n__pfx_work: .skip 16\nwork: .skip 16\n");
  output_of("cc -nostdlib -static -Wl,-e,0,--build-id=0x01020304 k.s -o vmlinux", dir_);
  options_.vmlinux = dir_.path() + "/vmlinux";
  EXPECT_EQ(listed(name(kernel(), offsets)), "__pfx_work work");
}

TEST_F(KernelSymbols, TakesInlinedFunctionsFromAnInstalledOrGivenVmlinux) {
  dir_.write("k.c",
             "static inline void inner(void) { __asm__ volatile(\"_text: nop\"); }\nvoid startup(void) { inner(); }");
  output_of(
      "mkdir -p .build-id/01 && cc -O2 -g -nostdlib -static -Wl,-e,0,--build-id=0x01020304 k.c -o "
      ".build-id/01/020304.debug",
      dir_);
  machine_.kernel_build_id = {1, 2, 3, 4};
  EXPECT_EQ(listed(name(kernel(), {kText})), "startup");
  options_.debug_directory = dir_.path();
  EXPECT_EQ(listed(name(kernel(), {kText})), "inner");
  options_.vmlinux = dir_.path() + "/.build-id/01/020304.debug";
  EXPECT_EQ(listed(name(kernel(), {kText})), "inner");
}

TEST(RunningKernel, NamesWhatKallsymsLists) {
  const std::string line = output_of("grep -m1 ' vfs_read$' /proc/kallsyms", TempDir());
  if (line.starts_with("0000000000000000")) GTEST_SKIP() << "needs the kernel's addresses, which are hidden";
  const KernelAnchor anchor = read_kernel_anchor({}).value();
  const std::vector<u64> offsets{parse_u64(split_words(line).at(0), 16).value() + 1};
  const Image image{.kind = Image::Kind::Kernel, .anchor_symbol = anchor.symbol, .anchor_address = anchor.address};
  const RecordedMachine machine{.kernel_release = read_line("/proc/sys/kernel/osrelease").value()};
  EXPECT_EQ(listed(Symbolizer({}, machine).name(image, offsets)), "vfs_read");
}

}  // namespace
}  // namespace prof
