#include "base/fd.h"

#include <sys/mman.h>
#include <unistd.h>

namespace prof {

void Fd::reset() {
  if (fd_ >= 0) ::close(release());
}

Result<MemoryMap> MemoryMap::map(size_t size, int protection, int flags, int fd, u64 offset) {
  void* address = ::mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  if (address == MAP_FAILED) return fail_errno(errno, "cannot map memory");
  MemoryMap map;
  map.bytes_ = {static_cast<u8*>(address), size};
  return map;
}

MemoryMap::~MemoryMap() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

size_t page_size() { return static_cast<size_t>(::sysconf(_SC_PAGESIZE)); }

}  // namespace prof
