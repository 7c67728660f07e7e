#include "events/cgroup_follower.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>

#include "base/notice.h"
#include "base/units.h"
#include "events/local_time.h"
#include "events/opener.h"
#include "host/cgroup_id.h"
#include "host/cgroup_usage.h"

namespace prof {

std::vector<Notice> CgroupFollower::follow(EventSet& events) {
  if (!std::exchange(begun_, true)) begin(events);
  std::vector<Notice> notices;
  for (auto& entry : cgroups_) {
    if (std::optional<Notice> notice = follow_cgroup(events, entry.second)) notices.push_back(std::move(*notice));
  }
  return notices;
}

void CgroupFollower::begin(const EventSet& events) {
  for (const OpenEvent& event : events.events()) {
    if (event.spec.cgroup) cgroups_.try_emplace(event.spec.cgroup->directory, Followed{*event.spec.cgroup});
  }
  if (!cgroups_.empty()) changes_ = Fd(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  for (const auto& entry : cgroups_) watch_ancestors(entry.second.cgroup);
}

// A parent may go and come back with its child. From the top down, so that no directory is made unheard.
void CgroupFollower::watch_ancestors(const Cgroup& cgroup) {
  std::vector<std::string> ancestors;
  std::string directory = cgroup.directory;
  for (auto depth = std::ranges::count(cgroup.path, '/'); depth > 0; --depth) {
    const size_t slash = directory.rfind('/');
    if (slash == std::string::npos || slash == 0) break;
    names_.insert(directory.substr(slash + 1));
    ancestors.push_back(directory.erase(slash));
  }
  for (auto ancestor = ancestors.rbegin(); ancestor != ancestors.rend(); ++ancestor) {
    const int watch = ::inotify_add_watch(changes_.get(), ancestor->c_str(), IN_CREATE | IN_DELETE | IN_MOVE);
    if (watch < 0) return;
    int& known = watches_.try_emplace(*ancestor, watch).first->second;
    if (known != watch) ::inotify_rm_watch(changes_.get(), std::exchange(known, watch));
  }
}

bool CgroupFollower::heard_of_change() {
  std::array<char, 4096> buffer{};
  for (bool heard = false;;) {
    const ssize_t size = ::read(changes_.get(), buffer.data(), buffer.size());
    if (size <= 0) return heard;
    for (size_t at = 0; at < static_cast<size_t>(size);) {
      inotify_event event{};
      std::memcpy(&event, buffer.data() + at, sizeof event);
      at += sizeof event;
      heard |= event.len == 0 ? (event.mask & IN_Q_OVERFLOW) != 0 : names_.contains(buffer.data() + at);
      at += event.len;
    }
  }
}

std::optional<Notice> CgroupFollower::follow_cgroup(EventSet& events, Followed& followed) {
  Cgroup& cgroup = followed.cgroup;
  if (still_exists(cgroup)) return std::nullopt;
  watch_ancestors(cgroup);
  const std::optional<u64> id = cgroup_id_at(cgroup.directory);
  if (!id) {
    if (std::exchange(followed.told_of_removal, true)) return std::nullopt;
    return make_notice(NoticeKind::CgroupRemoved, {cgroup.name, local_time_now()});
  }
  if (const Status reopened = reopen_cgroup(events, cgroup.directory, *id); !reopened) {
    const bool changed_again = cgroup_id_at(cgroup.directory) != id;
    if (changed_again || std::exchange(followed.told_of_failure, true)) return std::nullopt;
    return make_notice(NoticeKind::CgroupNotReopened, {cgroup.name, local_time_now(), reopened.error().message});
  }
  cgroup.id = *id;
  followed.told_of_removal = followed.told_of_failure = false;
  const u64 missed_ms = followed.never_missed ? 0 : read_cgroup_cpu_ns(cgroup.directory).value_or(0) / kNsPerMs;
  return make_notice(NoticeKind::CgroupReopened, {cgroup.name, local_time_now(), missed_ms});
}

}  // namespace prof
