#include "host/machine.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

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

}  // namespace

Machine describe_machine(const Roots& roots) {
  Machine machine;
  if (utsname names{}; ::uname(&names) == 0) machine = {names.nodename, names.release, names.machine};
  if (struct sysinfo system{}; ::sysinfo(&system) == 0) machine.memory_kb = system.totalram * system.mem_unit / 1024;

  std::map<std::string, std::string> cpu = first_cpu_fields(roots);
  machine.cpu_description = cpu["model name"];
  if (cpu.contains("vendor_id")) {
    machine.cpu_id = fmt::format("{},{},{},{}", cpu["vendor_id"], cpu["cpu family"], cpu["model"], cpu["stepping"]);
  }
  const auto possible = parse_cpu_list(read_line(roots.sys + "/devices/system/cpu/possible").value_or(""));
  if (possible && !possible->empty()) machine.possible_cpus = static_cast<u32>(possible->back() + 1);
  return machine;
}

}  // namespace prof
