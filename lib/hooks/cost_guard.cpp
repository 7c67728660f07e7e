#include "hooks/cost_guard.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "host/cgroup_usage.h"
#include "host/cpu_time.h"

namespace prof {
namespace {

constexpr double kBurstWindowNs = 10.0 * kNsPerSecond;
constexpr double kLeastCpuLimit = 0.05;  // in CPUs: a lower one may go unnoticed

// "cpu USER NICE SYSTEM IDLE ..."
u64 read_machine_busy_ns(const Roots& roots) {
  const std::string text = read_file(roots.proc + "/stat").value_or("");
  const std::vector<std::string_view> words = split_words(std::string_view(text).substr(0, text.find('\n')));
  u64 ticks = 0;
  for (size_t index = 1; index <= 3 && index < words.size(); ++index) ticks += parse_u64(words[index]).value_or(0);
  return ticks * (kNsPerSecond / ::sysconf(_SC_CLK_TCK));
}

// From lines like "3:cpu,cpuacct:/db" or, failing that, cgroup2's "0::/db", which comes last.
std::string cpu_cgroup_of(const Roots& roots, int pid) {
  const std::string text = read_file(fmt::format("{}/{}/cgroup", roots.proc, pid)).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() >= 3 && (fields[1].empty() || std::ranges::count(split(fields[1], ','), "cpu") != 0))
      return std::string(line.substr(fields[0].size() + fields[1].size() + 2));
  }
  return {};
}

}  // namespace

CostGuard::CostGuard(double limit_percent, u64 now_ns, CpuClock target_cpu_ns)
    : limit_(limit_percent / 100), target_cpu_ns_(std::move(target_cpu_ns)), checked_ns_(now_ns) {}

std::optional<double> CostGuard::charge(Account& account, u64 cost_ns, u64 time_ns) const {
  account.over_cost_ns += cost_ns - std::exchange(account.cost_ns, cost_ns);
  account.over_time_ns += time_ns;
  const auto cost = static_cast<double>(account.over_cost_ns);
  const auto time = static_cast<double>(account.over_time_ns);
  if (cost <= limit_ * time) account.over_cost_ns = account.over_time_ns = 0;
  if (cost <= limit_ * (time + kBurstWindowNs)) return std::nullopt;
  return 100 * cost / std::max(cost, time);
}

std::optional<double> CostGuard::check(u64 now_ns, std::span<const u64> cost_ns) {
  if (limit_ >= 1) return std::nullopt;
  const u64 passed_ns = now_ns - std::exchange(checked_ns_, now_ns);
  const u64 total_ns = std::accumulate(cost_ns.begin(), cost_ns.end(), u64{0});

  // Reading the CPU time of a process walks all its threads, so that is done only while it could matter.
  const std::optional<TargetTimes> before = std::exchange(times_, std::nullopt);
  const u64 owed_ns = whole_.over_cost_ns + total_ns - whole_.cost_ns;
  if (static_cast<double>(owed_ns) > limit_ * kLeastCpuLimit * static_cast<double>(passed_ns))
    times_ = target_cpu_ns_();
  u64 time_ns = passed_ns;
  if (before && times_) {
    const auto gain = [&](u64 TargetTimes::*of) { return (*times_).*of - std::min((*times_).*of, (*before).*of); };
    time_ns = std::max(passed_ns - std::min(passed_ns, gain(&TargetTimes::throttled_ns)), gain(&TargetTimes::cpu_ns));
  }

  std::optional<double> share = charge(whole_, total_ns, time_ns);
  cpus_.resize(cost_ns.size());
  for (size_t cpu = 0; cpu < cost_ns.size(); ++cpu)
    share = std::max(share, charge(cpus_[cpu], cost_ns[cpu], passed_ns));
  return share;
}

CostGuard::CpuClock target_cpu_clock(const Target& target, std::span<const Cgroup> cgroups, const Roots& roots) {
  if (cgroups.empty() && target.kind == Target::Kind::CpuWide)
    return [roots] { return CostGuard::TargetTimes{read_machine_busy_ns(roots)}; };
  std::vector<int> pids;
  std::set<std::string> paths;
  for (const TargetThread& thread : target.threads) {
    if (!pids.empty() && pids.back() == thread.pid) continue;
    pids.push_back(thread.pid);
    paths.insert(cpu_cgroup_of(roots, thread.pid));
  }
  for (const Cgroup& cgroup : cgroups) paths.insert(cgroup.path);
  const std::vector<Mount> mounts = read_mounts(roots).value_or(std::vector<Mount>());
  std::vector<CgroupUsageReader> limits;
  for (const std::string& path : paths) {
    if (path.starts_with('/')) limits.emplace_back(Cgroup{.path = path}, mounts);
  }
  return [roots, pids, limits, all = std::vector(cgroups.begin(), cgroups.end())] {
    CostGuard::TargetTimes times{read_cpu_ns(roots, pids, false)};
    for (const Cgroup& cgroup : all) times.cpu_ns += read_cgroup_cpu_ns(cgroup.directory).value_or(0);
    for (const CgroupUsageReader& limit : limits)
      times.throttled_ns += limit.read().throttling.value_or(Throttling()).throttled_ns;
    return times;
  };
}

}  // namespace prof
