#include "events/kernel.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace prof {
namespace {

class RunningKernel : public Kernel {
 public:
  Result<Fd> open(Attr& attr, int pid, int cpu, int group, unsigned long flags) override {
    const long fd = ::syscall(SYS_perf_event_open, &attr, pid, cpu, group, flags);
    if (fd < 0) return fail_errno(errno, "perf_event_open");
    return Fd(static_cast<int>(fd));
  }

  Status control(int fd, unsigned long request, unsigned long argument) override {
    if (::ioctl(fd, request, argument) < 0) return fail_errno(errno, "ioctl");
    return {};
  }

  Result<MemoryMap> map(int fd, size_t size, bool writable, u64 offset) override {
    return MemoryMap::map(size, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, fd, offset);
  }

  Result<size_t> read(int fd, std::span<u8> into) override {
    const ssize_t count = ::read(fd, into.data(), into.size());
    if (count < 0) return fail_errno(errno, "read");
    return static_cast<size_t>(count);
  }
};

}  // namespace

std::unique_ptr<Kernel> make_running_kernel() { return std::make_unique<RunningKernel>(); }

}  // namespace prof
