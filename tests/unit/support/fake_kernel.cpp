#include "unit/support/fake_kernel.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace prof {
namespace {

// Each event is a file of its own, so a descriptor that has been closed, or used again, shows another inode.
u64 inode_of(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

Result<Fd> FakeKernel::open(Attr& attr, int pid, int cpu, int group, unsigned long flags) {
  const Event event{attr, pid, cpu, group, flags, ++open_calls, !attr.disabled};
  if (const int error = refuse(event)) return fail_errno(error, "open");
  if (group >= 0 && events_.at(group).cpu != cpu) return fail_errno(EINVAL, "open");
  Fd fd(::memfd_create("event", MFD_CLOEXEC));
  if (!fd) return fail_errno(errno, "open");
  events_[fd.get()] = event;
  inodes_[fd.get()] = inode_of(fd.get());
  return fd;
}

Status FakeKernel::control(int fd, unsigned long request, unsigned long argument) {
  Event& event = events_.at(fd);
  if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE) {
    event.enabled = request == PERF_EVENT_IOC_ENABLE;
  } else if (request == PERF_EVENT_IOC_ID) {
    *reinterpret_cast<u64*>(argument) = event.id;
  } else if (request == PERF_EVENT_IOC_SET_FILTER && event.attr.type == PERF_TYPE_TRACEPOINT) {
    event.filter = reinterpret_cast<const char*>(argument);
  } else if (request == PERF_EVENT_IOC_SET_OUTPUT) {
    const Event& owner = events_.at(static_cast<int>(argument));
    const bool alike = owner.cpu == event.cpu && (event.cpu >= 0 || owner.pid == event.pid) &&
                       owner.attr.write_backward == event.attr.write_backward;
    if (!alike || owner.locked_pages == 0 || event.locked_pages != 0) return fail_errno(EINVAL, "ioctl");
    event.output = static_cast<int>(argument);
  } else {
    return fail_errno(EINVAL, "ioctl");
  }
  return {};
}

Result<MemoryMap> FakeKernel::map(int fd, size_t size, bool writable, u64 offset) {
  Event& event = events_.at(fd);
  if ((event.attr.inherit && event.cpu < 0) || offset != event.locked_pages * page_size())
    return fail_errno(EINVAL, "mmap");
  size_t locked = size / page_size();
  for (const auto& [other_fd, other] : events_) {
    if (other.locked_pages != 0 && inode_of(other_fd) == inodes_[other_fd]) locked += other.locked_pages;
  }
  if (locked > lockable_pages) return fail_errno(EPERM, "mmap");
  event.locked_pages += size / page_size();
  (offset == 0 ? event.writable : event.aux_writable) = writable;
  return MemoryMap::map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
}

Result<size_t> FakeKernel::read(int fd, std::span<u8> into) {
  const std::vector<u64>& reading = events_.at(fd).reading;
  if (reading.size() * sizeof(u64) > into.size()) return fail_errno(ENOSPC, "read");
  for (size_t index = 0; index < reading.size(); ++index) store(into.data() + index * sizeof(u64), reading[index]);
  return reading.size() * sizeof(u64);
}

}  // namespace prof
