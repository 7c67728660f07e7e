// The kernel maps it on request, but only into a process that has no vdso. So a child gives up its own, and asks.
#include "elf/vdso32.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

namespace prof {
namespace {

#if defined(__x86_64__)
Buffer copy_vdso32() {
  constexpr long kMapVdso32 = 0x2002;  // ARCH_MAP_VDSO_32
  constexpr size_t kRoom = 64 << 10;
  std::vector<std::pair<u64, u64>> own;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with(" [vdso]") && !line.ends_with(" [vvar]") && !line.ends_with(" [vvar_vclock]")) continue;
    char* dash = nullptr;
    const u64 start = std::strtoull(line.c_str(), &dash, 16);
    own.emplace_back(start, std::strtoull(dash + 1, nullptr, 16) - start);
  }
  void* const shared = ::mmap(nullptr, kRoom, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return {};

  // With no exit signal, the child is seen by no other wait.
  const long child = ::syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child == 0) {
    constexpr u64 kFreeAddress = 0x1000'0000;
    constexpr u64 kPage = 4096;
    for (const auto& [start, size] : own) ::syscall(SYS_munmap, start, size);
    const long size = ::syscall(SYS_arch_prctl, kMapVdso32, kFreeAddress);
    // Pages of data come first, and not all can be read. A system call fails on those where a load would fault.
    for (u64 at = kFreeAddress; size > 0 && size <= long{kRoom} && at < kFreeAddress + kRoom; at += kPage) {
      const iovec into{shared, static_cast<size_t>(size)};
      const iovec from{reinterpret_cast<void*>(at), into.iov_len};  // NOLINT(performance-no-int-to-ptr)
      if (::syscall(SYS_process_vm_readv, ::syscall(SYS_getpid), &into, 1L, &from, 1L, 0L) == size) break;
    }
    ::syscall(SYS_exit_group, 0L);
  }
  while (child > 0 && ::waitpid(static_cast<pid_t>(child), nullptr, __WCLONE) < 0 && errno == EINTR) continue;
  Buffer bytes(static_cast<u8*>(shared), static_cast<u8*>(shared) + kRoom);
  ::munmap(shared, kRoom);
  return bytes;
}
#else
Buffer copy_vdso32() { return {}; }
#endif

}  // namespace

Result<ElfFile> own_vdso32() {
  static const Buffer bytes = copy_vdso32();
  if (!as_text(bytes).starts_with(ELFMAG)) return fail("this kernel does not show its 32-bit vdso");
  return ElfFile::from_memory(bytes);
}

}  // namespace prof
