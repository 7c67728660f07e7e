#include "symbols/origin.h"

#include <sys/utsname.h>

#include "base/file.h"
#include "base/units.h"
#include "elf/build_id.h"

namespace prof {

Origin compare_with_this_machine(const RecordedMachine& machine, const Roots& roots) {
  utsname here{};
  ::uname(&here);
  const auto is_ours = [&](const std::string& recorded, const char* file, const char* otherwise) {
    return recorded == read_line(roots.proc + "/sys/kernel/" + file).value_or(otherwise);
  };
  Origin origin;
  origin.same_host = is_ours(machine.hostname, "hostname", here.nodename);
  origin.other_architecture = !machine.architecture.empty() && machine.architecture != here.machine;
  const Buffer running = kernel_build_id(roots);
  origin.same_kernel = !machine.kernel_build_id.empty() && !running.empty()
                           ? same_build_id(machine.kernel_build_id, running)
                           : is_ours(machine.kernel_release, "osrelease", here.release) && !origin.other_architecture;
  if (machine.ended_by_ns != 0) {
    origin.earlier_boot = machine.ended_by_ns + clock_ns(CLOCK_BOOTTIME) < clock_ns(CLOCK_REALTIME);
    origin.this_boot = origin.same_host && !origin.earlier_boot;
  }
  return origin;
}

}  // namespace prof
