// The system calls of perf events. Tests put a simulated kernel behind them.
#pragma once

#include <memory>

#include "base/fd.h"
#include "records/abi.h"

namespace prof {

// A failure carries its errno.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // On E2BIG the kernel writes the size that it knows into `attr`.
  virtual Result<Fd> open(Attr& attr, int pid, int cpu, int group, unsigned long flags) = 0;
  virtual Status control(int fd, unsigned long request, unsigned long argument) = 0;
  virtual Result<MemoryMap> map(int fd, size_t size, bool writable, u64 offset) = 0;
  virtual Result<size_t> read(int fd, std::span<u8> into) = 0;
};

std::unique_ptr<Kernel> make_running_kernel();

}  // namespace prof
