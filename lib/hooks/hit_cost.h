// What a probe costs on this machine, which is measured on empty functions of prof's own.
#pragma once

#include "hooks/hooks.h"

namespace prof {

// The kernel carries out a few instructions itself. It must single-step any other, which takes a second trap.
bool kernel_emulates(const Site& site);

// Functions 0 and 2 start with an instruction that the kernel emulates, 1 and 3 with one that it steps, and 4 with two
// no-ops, as static probes are.
class EmptyFunctions {
 public:
  static Result<EmptyFunctions> find(const Roots& roots);

  Site entry(size_t function) const;
  Site second_no_op() const;
  Site exit(size_t function) const;

  static u64 time_call_ns(size_t function);
  static u64 time_system_call_ns();  // of getppid

 private:
  EmptyFunctions(std::shared_ptr<const ProbedFile> file, u64 offset) : file_(std::move(file)), offset_(offset) {}

  std::shared_ptr<const ProbedFile> file_;
  u64 offset_;
};

// For the threads that prof has now.
Result<std::unique_ptr<Hooks>> open_own_hooks(Kernel& kernel, const Roots& roots);

struct HitCosts {
  u64 emulated_ns = 0;
  u64 stepped_ns = 0;
  u64 at(const Site& site) const { return kernel_emulates(site) ? emulated_ns : stepped_ns; }
};
Result<HitCosts> measure_hit_costs(Kernel& kernel, const Roots& roots);

}  // namespace prof
