#include "target/own_loss.h"

#include "host/cgroup_usage.h"
#include "host/cpu_time.h"
#include "host/processes.h"

namespace prof {

// Samples follow CPU time only to within a few percent, so a loss that about fits is taken as it is.
std::optional<u64> own_share_of_loss(u64 lost, u64 kept, u64 expected) {
  const u64 slack = expected / 10 + 20;
  if (kept > 2 * expected + slack) return std::nullopt;
  // A timer also samples time that a hypervisor steals, and misses work that its own samples set off. Then the CPU time
  // is out by the excess, which could hide as large a loss.
  if (kept > expected + slack) return std::min(lost, kept - expected);
  return kept + lost <= expected + slack ? lost : expected - std::min(expected, kept);
}

OwnLoss::OwnLoss(const Session& session, const Roots& roots, IsMember is_member)
    : session_(session), roots_(roots), is_member_(std::move(is_member)), due_at_start_(samples_due()) {}

std::optional<u64> OwnLoss::cgroup_cpu_ns(const std::string& path) const {
  const Target& target = session_.target;
  const auto cgroup = std::ranges::find(session_.cgroups, path, &Cgroup::path);
  const bool whole = cgroup != session_.cgroups.end() && still_exists(*cgroup) && target.cpus == target.online;
  return whole ? read_cgroup_cpu_ns(cgroup->directory) : std::nullopt;
}

std::optional<u64> OwnLoss::members_cpu_ns() const {
  const Target& target = session_.target;
  const bool launched = target.kind == Target::Kind::Launched;
  std::vector<int> running = list_processes(roots_);
  const auto is_whole_and_there = [&](const TargetThread& thread) {
    return std::ranges::binary_search(target.processes, thread.pid) && std::ranges::binary_search(running, thread.pid);
  };
  if (!target.inherit || !(launched || std::ranges::all_of(target.threads, is_whole_and_there))) return std::nullopt;
  std::erase_if(running, std::not_fn(is_member_));
  return read_cpu_ns(roots_, running, launched);
}

std::optional<double> OwnLoss::samples_due() const {
  if (session_.metadata.extent.partial) return std::nullopt;
  const bool of_cgroups = session_.target.kind == Target::Kind::CpuWide;
  const std::optional<u64> members_ns = of_cgroups ? std::nullopt : members_cpu_ns();
  double due = 0;
  for (const RecordedEvent& event : std::span(session_.opened.all()).first(session_.opened.size() - 1)) {
    const std::optional<u64> used_ns = of_cgroups ? cgroup_cpu_ns(event.cgroup) : members_ns;
    if (!used_ns || event.attr.exclude_kernel || event.attr.exclude_user) return std::nullopt;
    due += static_cast<double>(*used_ns) / kNsPerSecond * static_cast<double>(expected_rate(event.attr));
  }
  return due;
}

std::optional<u64> OwnLoss::among(u64 lost, u64 kept) const {
  const std::optional<double> due = lost == 0 ? std::nullopt : samples_due();
  if (!due || !due_at_start_) return std::nullopt;
  return own_share_of_loss(lost, kept, static_cast<u64>(std::max(*due - *due_at_start_, 0.0)));
}

}  // namespace prof
