// Real aarch64 stacks, from a program that samples itself under qemu-user. The truth is libgcc's backtrace.
#include <cinttypes>

#include "unit/unwind/unwinding.h"

namespace prof {
namespace {

struct ArmBuild {
  const char* name;
  const char* flags;
  bool has_frame_pointers;
  bool has_tables = true;
};

void PrintTo(const ArmBuild& build, std::ostream* out) { *out << build.name; }

class Aarch64Stacks : public testing::TestWithParam<ArmBuild> {};

void map_as_listed(UnwoundProcess& process, const std::string& maps) {
  for (const std::string_view line : split(maps, '\n')) {
    u64 start = 0;
    u64 end = 0;
    u64 offset = 0;
    const size_t path = line.find('/');
    // The emulator does not always say which mappings are executable.
    // NOLINTNEXTLINE(cert-err34-c)
    if (std::sscanf(std::string(line).c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64, &start, &end, &offset) == 3 &&
        path != std::string_view::npos) {
      process.map(start, end, offset, line.substr(path));
    }
  }
}

TEST_P(Aarch64Stacks, AreLibgccsOwn) {
  if (!has_program("aarch64-linux-gnu-gcc") || !has_program("qemu-aarch64")) {
    GTEST_SKIP() << "needs gcc-aarch64-linux-gnu and qemu-user";
  }
  const TempDir directory;
  output_of(fmt::format("aarch64-linux-gnu-gcc -O2 {} -o program {} && qemu-aarch64 -L /usr/aarch64-linux-gnu program",
                        GetParam().flags, workload_source("self_sampling.c")),
            directory);
  if (!GetParam().has_tables)
    output_of("aarch64-linux-gnu-objcopy --rename-section .eh_frame=.unused program", directory);
  UnwoundProcess process(Architecture::Aarch64);
  process.missing = "[vdso";
  map_as_listed(process, must(read_file(directory.path() + "/maps")));

  const std::string samples = must(read_file(directory.path() + "/samples"));
  size_t count = 0;
  size_t in_handler = 0;
  size_t whole_from_little = 0;
  for (Cursor in(as_bytes(samples)); in.remaining() > 0; ++count) {
    CapturedStack stack;
    for (unsigned number = 0; number < Registers::kCount; ++number) stack.registers.set(number, in.u64());
    stack.registers.pc = in.u64();
    // It begins with the sampling handler and the trampoline.
    const auto backtrace = in.read<std::array<u64, 32>>();
    const std::vector<u64> truth(backtrace.begin() + 2, std::find(backtrace.begin(), backtrace.end(), 0));
    const Bytes bytes = in.bytes(in.u64());
    stack.bytes.assign(bytes.begin(), bytes.end());
    const u64 trampoline = backtrace[1];
    process.map(trampoline - 4, trampoline + 8, 0, "[vdso]");
    if (truth.at(0) - trampoline < 8) continue;

    const UnwoundStack found = process.unwind(stack, 65528, true);
    ASSERT_EQ(found.end, StackEnd::Root) << process.describe(found.addresses) << "\nof" << process.describe(truth);
    if (truth.size() == 1) continue;  // libgcc gives up in a PLT stub, which has no table
    ASSERT_TRUE(process.is_true(found, truth));
    ASSERT_EQ(process.unwind(stack, found.bytes_needed, true).addresses, truth) << process.describe(truth);
    const UnwoundStack from_little = process.unwind(stack, 16, true);
    // A short copy is whole once it has reached main, which three frames of the C library's lead to.
    const bool ends_at_main = truth.size() > 3 && from_little.addresses == std::vector(truth.begin(), truth.end() - 3);
    ASSERT_TRUE(ends_at_main ? testing::AssertionSuccess() : process.is_true(from_little, truth));
    whole_from_little += from_little.end == StackEnd::Root && !ends_at_main;
    in_handler += std::count(truth.begin(), truth.end(), trampoline);
  }
  EXPECT_GE(count, 150U);
  EXPECT_GT(in_handler, 0U);
  EXPECT_EQ(whole_from_little > 0, GetParam().has_frame_pointers);
}

constexpr ArmBuild kArmBuilds[] = {
    {"Plain", "", true},
    {"NoFramePointers", "-fomit-frame-pointer -static", false},
    {"NoTables", "-fomit-frame-pointer -static -s", false, false},
    {"PointerAuthentication", "-mbranch-protection=standard", true},
};
INSTANTIATE_TEST_SUITE_P(Builds, Aarch64Stacks, testing::ValuesIn(kArmBuilds),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace prof
