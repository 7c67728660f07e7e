#include "host/machine.h"

#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

Machine arm_machine(const std::vector<std::string>& registers) {
  const TempDir root;
  root.write("proc/cpuinfo", "processor\t: 0\nBogoMIPS\t: 50.00\nCPU implementer\t: 0x41\n");
  root.write("sys/devices/system/cpu/online", fmt::format("0-{}\n", registers.size() - 1));
  for (size_t cpu = 0; cpu < registers.size(); ++cpu)
    root.write(fmt::format("sys/devices/system/cpu/cpu{}/regs/identification/midr_el1", cpu), registers[cpu] + "\n");
  return describe_machine({root.path() + "/sys", root.path() + "/proc"});
}

TEST(Machine, ArmCoresAreKnownByTheirMainIdRegisters) {
  const std::string n1 = "0x00000000413fd0c1";
  const std::string a53 = "0x00000000410fd034";
  const Machine uniform = arm_machine({n1, n1});
  EXPECT_EQ(uniform.cpu_id, n1);
  EXPECT_EQ(uniform.cpu_description, "MIDR 0x413fd0c1 (implementer 0x41, part 0xd0c, r3p1)");
  EXPECT_EQ(arm_machine({n1, a53, n1}).cpu_description,
            "MIDR 0x410fd034 (implementer 0x41, part 0xd03, r0p4) and " + uniform.cpu_description);
}

}  // namespace
}  // namespace prof
