// Keeps the kernel from copying the stacks of tasks outside the target, when whole CPUs are sampled.
//
// It is a BPF program on the sampling events, with a set of processes or cgroups to turn away. Whatever is not in the
// set passes, so a gate that is late or full costs time and never a sample of the target.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>

#include "base/fd.h"

namespace prof {

// An event holds only one program, so that one goes on to the first in such a table, for a sample that is to be taken.
Result<Fd> make_successor_table();

class Gate {
 public:
  enum class Key {
    Process,  // its id in the machine's first PID namespace
    Cgroup    // its id in cgroup2
  };

  // Needs CAP_BPF and CAP_PERFMON.
  static Result<Gate> load(Key key);

  const std::shared_ptr<const Fd>& program() const { return program_; }
  const std::shared_ptr<const Fd>& successors() const { return successors_; }
  const absl::flat_hash_set<u64>& refused() const { return refused_; }
  void refuse(u64 key);
  void allow(u64 key);

 private:
  Gate(Fd map, Fd program, Fd successors)
      : map_(std::move(map)),
        program_(std::make_shared<const Fd>(std::move(program))),
        successors_(std::make_shared<const Fd>(std::move(successors))) {}

  Fd map_;
  std::shared_ptr<const Fd> program_;
  std::shared_ptr<const Fd> successors_;
  absl::flat_hash_set<u64> refused_;  // includes what the kernel's set had no room for
};

}  // namespace prof
