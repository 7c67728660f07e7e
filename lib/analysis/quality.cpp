#include "analysis/quality.h"

#include "base/units.h"

namespace prof {

std::vector<Notice> find_shortfalls(const Profile& profile, u64 kept_samples) {
  std::vector<Notice> found = explain_losses(profile.lost, kept_samples);
  if (profile.kernel_hidden) {
    found.push_back({"time in the kernel was not sampled, so shares are of user time alone",
                     "record as root, or set kernel.perf_event_paranoid to 1"});
  }
  found.insert(found.end(), profile.notices.begin(), profile.notices.end());
  return found;
}

}  // namespace prof
