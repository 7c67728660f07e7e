// The user registers that the kernel saved as each thread last entered it, read by a BPF task iterator. Nothing here
// stops, wakes or traces a thread.
#pragma once

#include <unordered_map>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace prof {

// They are out of date if the thread has been in user space since.
struct SavedRegisters {
  u64 pc = 0;
  u64 sp = 0;
  u64 fp = 0;
  bool is_32_bit = false;
  std::vector<u64> sampled;  // as in a sample that asks for registers_for_unwinding()
};

class SavedRegisterReader {
 public:
  // Needs Linux 5.15 with BTF, CAP_BPF and CAP_PERFMON.
  static Result<SavedRegisterReader> load();

  // Of every thread in the caller's PID namespace, by its id there.
  Result<std::unordered_map<u32, SavedRegisters>> read() const;

 private:
  explicit SavedRegisterReader(Fd link) : link_(std::move(link)) {}
  Fd link_;
};

}  // namespace prof
