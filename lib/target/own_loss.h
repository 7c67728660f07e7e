// When whole CPUs are sampled, a full ring loses the samples of other tasks too: those that the gate has not yet been
// told of. The CPU time that the target has used says how many of the lost samples can have been its own.
#pragma once

#include "session/session.h"

namespace prof {

// `expected` is what the target's CPU time should have given. Empty if that does not account for the samples kept.
std::optional<u64> own_share_of_loss(u64 lost, u64 kept, u64 expected);

class OwnLoss {
 public:
  using IsMember = std::function<bool(int pid)>;

  // Call it as the run starts. `session` must outlive it.
  OwnLoss(const Session& session, const Roots& roots, IsMember is_member);

  // Once the events are stopped. Empty if it cannot be told.
  std::optional<u64> among(u64 lost, u64 kept) const;

 private:
  std::optional<u64> cgroup_cpu_ns(const std::string& path) const;
  std::optional<u64> members_cpu_ns() const;
  std::optional<double> samples_due() const;

  const Session& session_;
  const Roots roots_;
  const IsMember is_member_;
  const std::optional<double> due_at_start_;
};

}  // namespace prof
