#include "flight/residence.h"

#include <linux/capability.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/file.h"
#include "base/notice.h"

namespace prof {
namespace {

constexpr int kOwnMappingFrom = 128 << 10;

Status set_oom_score(const std::string& process, std::string_view score) {
  const Fd file = PROF_TRY(open_file(fmt::format("/proc/{}/oom_score_adj", process), O_WRONLY));
  return write_all(file.get(), as_bytes(score));
}

// Under a limit, locking future memory would make allocations fail once it was reached.
bool may_lock_without_limit() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & 1U << CAP_IPC_LOCK) != 0;
}

}  // namespace

std::vector<Notice> stay_resident() {
  // Left to itself the allocator raises this threshold, and what a capture needed for a moment would stay in the heap.
  ::mallopt(M_MMAP_THRESHOLD, kOwnMappingFrom);
  std::vector<Notice> notices;
  if (::mlockall(MCL_CURRENT) != 0 || !may_lock_without_limit() || ::mlockall(MCL_FUTURE | MCL_ONFAULT) != 0) {
    notices.push_back(make_notice(NoticeKind::MemoryNotLocked, {::geteuid() == 0}));
  }
  // Without CAP_SYS_RESOURCE this fails, and prof is too small to be the OOM killer's likely choice.
  static_cast<void>(set_oom_score("self", "-1000"));
  return notices;
}

void expose_to_oom_killer(int pid) { static_cast<void>(set_oom_score(std::to_string(pid), "0")); }

// Locked pages cannot be given back, so the lock is lifted for a moment.
void release_free_memory() {
  const bool all_locked = may_lock_without_limit();
  if (all_locked) ::munlockall();
  ::malloc_trim(0);
  if (all_locked) ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

}  // namespace prof
