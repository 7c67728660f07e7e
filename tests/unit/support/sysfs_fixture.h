// Machines that exist only as sysfs and tracefs files.
#pragma once

#include <map>

#include "host/roots.h"
#include "unit/support/temp_dir.h"

namespace prof {

class SysfsFixture {
 public:
  // Has the kernel's own PMUs, and three tracepoints: sched:sched_switch (id 300), sched:sched_wakeup (301) and
  // rbd:map (400).
  SysfsFixture();

  Roots roots() const { return {directory_.path() + "/sys", directory_.path() + "/proc"}; }

  // `files` are relative to the PMU's directory.
  void add_pmu(const std::string& name, int type, const std::map<std::string, std::string>& files = {}) const;
  void add_tracepoint(const std::string& system, const std::string& name, int id) const;

  // cpu (type 4), msr (9), power (10), uncore_imc_0 (20), uncore_imc_1 (21), and intel_pt (11).
  void add_server_pmus() const;
  // cpu_core (type 4, CPUs 0-3) and cpu_atom (type 10, CPUs 4-7).
  void add_hybrid_pmus() const;

 private:
  TempDir directory_;
};

}  // namespace prof
