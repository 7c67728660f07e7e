#include "host/machine.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "host/cpus.h"

namespace prof {
namespace {

// Only the first CPU's entry: on a large machine the whole file takes long to produce.
std::map<std::string, std::string> first_cpu_fields(const Roots& roots) {
  std::map<std::string, std::string> fields;
  const Result<Fd> file = open_file(roots.proc + "/cpuinfo");
  Buffer start(1024);
  start.resize(file ? read_at(file->get(), 0, start).value_or(0) : 0);
  for (const std::string_view line : split(as_text(start), '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos) fields.emplace(trim(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  return fields;
}

// Arm's cpuinfo names no model. Its main id register does, and differs between the types of core.
void add_arm_ids(const Roots& roots, Machine& machine) {
  std::vector<std::string> kinds;
  for (const int cpu : online_cpus(roots).value_or(CpuList())) {
    const std::string path = fmt::format("{}/devices/system/cpu/cpu{}/regs/identification/midr_el1", roots.sys, cpu);
    const std::optional<u64> midr = parse_u64(read_line(path).value_or(""), 0);
    if (!midr) continue;
    if (kinds.empty()) machine.cpu_id = fmt::format("{:#018x}", *midr);
    std::string kind = fmt::format("MIDR {:#010x} (implementer {:#04x}, part {:#05x}, r{}p{})", *midr,
                                   *midr >> 24 & 0xff, *midr >> 4 & 0xfff, *midr >> 20 & 0xf, *midr & 0xf);
    if (std::ranges::find(kinds, kind) == kinds.end()) kinds.push_back(std::move(kind));
  }
  std::ranges::sort(kinds);
  if (!kinds.empty()) machine.cpu_description = join(kinds, " and ");
}

}  // namespace

Machine describe_machine(const Roots& roots) {
  Machine machine;
  if (utsname names{}; ::uname(&names) == 0) machine = {names.nodename, names.release, names.machine};
  if (struct sysinfo system{}; ::sysinfo(&system) == 0) machine.memory_kb = system.totalram * system.mem_unit / 1024;

  std::map<std::string, std::string> cpu = first_cpu_fields(roots);
  machine.cpu_description = cpu["model name"];
  if (cpu.contains("vendor_id")) {
    machine.cpu_id = fmt::format("{},{},{},{}", cpu["vendor_id"], cpu["cpu family"], cpu["model"], cpu["stepping"]);
  } else {
    add_arm_ids(roots, machine);
  }
  const auto possible = parse_cpu_list(read_line(roots.sys + "/devices/system/cpu/possible").value_or(""));
  if (possible && !possible->empty()) machine.possible_cpus = static_cast<u32>(possible->back() + 1);
  return machine;
}

}  // namespace prof
