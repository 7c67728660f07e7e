// Runs BPF programs at places in the target's code and in the kernel, for the target's tasks alone. All of it hangs on
// descriptors, so nothing stays behind however prof ends.
#pragma once

#include <poll.h>

#include <functional>

#include "events/kernel.h"
#include "events/target.h"
#include "host/cgroups.h"
#include "runtimes/bpf_assembler.h"
#include "sites/site.h"

namespace prof {

class Hooks {
 public:
  // Writes what is done for a task of the target while the hooks are on. R6 is the program's context, and the stack is
  // free. The code ends by running off its end or by jumping to `done`.
  using Action = std::function<void(bpf::Assembler& code, bpf::Label done)>;

  // Follows the target's tasks from now on, through new threads, forks and execs. A command counts from its exec. A
  // blank one among `cgroups` stands for the whole machine.
  static Result<std::unique_ptr<Hooks>> open(const Target& target, std::span<const Cgroup> cgroups, Kernel& kernel,
                                             const Roots& roots);
  ~Hooks();

  enum class Moment {
    AtSite,
    AtReturn  // from the function that starts at the site; see FunctionBody::bears_return_probe
  };
  // The context is the thread's registers. `action` is kept, and may be called again. Of two actions at one site, the
  // one that was added last runs first. `cost_ns` is what a hit takes from its thread.
  Status add(std::span<const Site> sites, Moment moment, u64 cost_ns, const Action& action);
  // The context is the tracepoint's arguments, such as those of "sys_enter".
  Status add_raw_tracepoint(const char* name, u64 cost_ns, const Action& action);

  // For bookkeeping: it runs whenever a task of the target starts a thread or a process, whether the hooks are on or
  // off. R7 is the new task's id.
  Status add_at_fork(const Action& action);

  // For use in actions. Both lose R0 to R5 and the lowest 32 bytes of the stack.
  // R0 = pid << 32 | tid, as prof's PID namespace has them, or 0 outside it.
  void write_ids(bpf::Assembler& code) const;
  // `cgroup` is an index into those that open() was given.
  void jump_unless_in_cgroup(bpf::Assembler& code, size_t cgroup, bpf::Label outside) const;

  // All actions start and stop at one moment. They are off at first.
  void turn(bool on);
  // Takes every probe out of the target.
  void remove();

  // How often a program has run, on or off. A site with two actions counts twice. A probe in a process traps all its
  // threads on every CPU, so those that are not the target's count too.
  struct Hits {
    u64 count = 0;
    u64 cost_ns = 0;
  };
  std::vector<Hits> hits() const;  // by CPU

  // For the loop that waits: keep_up() is due when this is ready, and at the time that keep_up() last gave.
  pollfd polled() const;
  // Brings the probes into processes that have joined the target, and out of any outside it.
  Result<u64> keep_up();
  // Processes of the target that ran for a while without the probes, so that calls may have been missed.
  u64 late_processes() const;
  // After remove(), these include what late_processes() means for the result.
  std::vector<Notice> take_notices();

 private:
  struct State;
  explicit Hooks(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
