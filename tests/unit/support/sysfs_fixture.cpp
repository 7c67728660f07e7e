#include "unit/support/sysfs_fixture.h"

#include <fmt/core.h>

namespace prof {

SysfsFixture::SysfsFixture() {
  add_pmu("software", 1);
  add_pmu("tracepoint", 2);
  add_pmu("breakpoint", 5);
  directory_.write("sys/kernel/tracing/events/header_page", "page");
  directory_.write("sys/kernel/tracing/events/header_event", "event");
  directory_.write("sys/kernel/tracing/events/sched/enable", "0\n");
  directory_.write("sys/kernel/tracing/printk_formats", "strings");
  add_tracepoint("sched", "sched_switch", 300);
  add_tracepoint("sched", "sched_wakeup", 301);
  add_tracepoint("rbd", "map", 400);
}

void SysfsFixture::add_pmu(const std::string& name, int type, const std::map<std::string, std::string>& files) const {
  const std::string directory = fmt::format("sys/bus/event_source/devices/{}/", name);
  directory_.write(directory + "type", fmt::format("{}\n", type));
  for (const auto& [path, content] : files) directory_.write(directory + path, content + "\n");
}

void SysfsFixture::add_tracepoint(const std::string& system, const std::string& name, int id) const {
  const std::string directory = fmt::format("sys/kernel/tracing/events/{}/{}/", system, name);
  directory_.write(directory + "id", fmt::format("{}\n", id));
  directory_.write(directory + "format", "name: " + name);
}

void SysfsFixture::add_server_pmus() const {
  add_pmu("cpu", 4,
          {{"format/event", "config:0-7,32-35"},
           {"format/umask", "config:8-15"},
           {"format/edge", "config:18"},
           {"format/ldlat", "config1:0-15"},
           {"format/high", "config2:60-63"},
           {"format/newer", "config3:0-7"},
           {"format/broken", "config:64"},
           {"events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
           {"events/by-core", "event=0x2,umask=?"}});
  add_pmu("msr", 9, {{"format/event", "config:0-63"}, {"events/tsc", "event=0x00"}});
  add_pmu("power", 10,
          {{"cpumask", "0,8"},
           {"format/event", "config:0-7"},
           {"events/energy-pkg", "event=0x02"},
           {"events/energy-pkg.scale", "2.3283064365386962890625e-10"},
           {"events/energy-pkg.unit", "Joules"}});
  add_pmu("intel_pt", 11, {{"nr_addr_filters", "2"}, {"format/tsc", "config:10"}});
  for (const int instance : {0, 1}) {
    add_pmu(
        fmt::format("uncore_imc_{}", instance), 20 + instance,
        {{"cpumask", "0"}, {"format/event", "config:0-7"}, {"events/reads", "event=4"}, {"events/writes", "event=5"}});
  }
  add_pmu("uncore_imc_free_running_0", 22, {{"cpumask", "0"}});
}

void SysfsFixture::add_hybrid_pmus() const {
  add_pmu("cpu_core", 4, {{"cpus", "0-3"}, {"format/event", "config:0-7"}, {"events/slots", "event=0x4"}});
  add_pmu("cpu_atom", 10, {{"cpus", "4-7"}, {"format/event", "config:0-7"}});
}

}  // namespace prof
