// The kernel's two ways to hang a BPF program on places in a file.
//
// A link (Linux 6.6) takes any number of places, and many can be closed at once. A perf event takes one place, and the
// kernel closes them one after the other, each in tens of milliseconds.
#pragma once

#include <span>

#include "events/kernel.h"
#include "events/target.h"
#include "runtimes/bpf_assembler.h"
#include "sites/site.h"

namespace prof {

// Whether there are links, and they run for every thread of a process.
bool has_uprobe_links();
Result<Fd> load_uprobe_program(const bpf::Assembler& code, bool for_link);

struct UprobeRequest {
  std::span<const Site> sites;  // of one file
  bool at_return = false;
  // The probes are only in this thread's address space, and only for as long as it lives. None: in every process.
  std::optional<TargetThread> anchor;
};

// The anchor must be its process's first thread. The program's cookie is the pid.
Result<Fd> link_uprobes(const UprobeRequest& request, const Fd& program);
Status open_uprobe_events(const UprobeRequest& request, const Fd& program, Kernel& kernel, const Roots& roots,
                          std::vector<Fd>& into);

// Each close waits for the kernel's grace periods, which threads can do together.
void close_together(std::vector<Fd> descriptors);

}  // namespace prof
