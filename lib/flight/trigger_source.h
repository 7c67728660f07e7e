// Something in the kernel that a trigger waits on.
#pragma once

#include "base/notice.h"
#include "flight/triggers.h"

namespace prof {

// It starts disarmed, and adds to `notices` when it loses something that it watched.
class TriggerSource {
 public:
  virtual ~TriggerSource() = default;

  virtual void arm(std::vector<Notice>& notices) = 0;
  virtual void disarm() = 0;
  virtual void follow_cpus() {}
  // Takes up a cgroup that has been made again under the same name.
  virtual void follow_cgroups(std::vector<Notice>& notices) = 0;
  virtual bool waits_for_cgroup() const { return false; }
  // Only while it is armed. It adds none if it cannot fire.
  virtual void add_descriptors(std::vector<pollfd>& descriptors) const = 0;
  // `polled` may hold the descriptors of other sources too.
  virtual std::optional<Firing> check(std::span<const pollfd> polled, std::vector<Notice>& notices) = 0;
};

using TriggerSources = std::vector<std::unique_ptr<TriggerSource>>;

inline Notice source_missing(std::string_view trigger, const Error& cause) {
  return make_notice(NoticeKind::TriggerUnavailable, {trigger, cause.message, cause.remedy});
}

}  // namespace prof
