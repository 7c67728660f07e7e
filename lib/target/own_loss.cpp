#include "target/own_loss.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "host/cgroup_usage.h"
#include "host/processes.h"

namespace prof {
namespace {

// With that of the children that it has waited for: the 12th to 15th fields after its name.
u64 read_family_cpu_ns(const Roots& roots, int pid) {
  const std::string line = read_file(fmt::format("{}/{}/stat", roots.proc, pid)).value_or("");
  const std::vector<std::string_view> fields = split_words(std::string_view(line).substr(line.rfind(')') + 1));
  u64 ticks = 0;
  for (size_t index = 11; index < std::min<size_t>(fields.size(), 15); ++index)
    ticks += parse_u64(fields[index]).value_or(0);
  return ticks * (kNsPerSecond / ::sysconf(_SC_CLK_TCK));
}

u64 reaped_cpu_ns() {
  rusage used{};
  ::getrusage(RUSAGE_CHILDREN, &used);
  return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * kNsPerSecond +
         (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
}

}  // namespace

// Samples follow CPU time only to within a few percent, so a loss that about fits is taken as it is.
std::optional<u64> own_share_of_loss(u64 lost, u64 kept, u64 expected) {
  const u64 slack = expected / 10 + 20;
  if (kept > expected + slack) return std::nullopt;
  return kept + lost <= expected + slack ? lost : expected - std::min(expected, kept);
}

OwnLoss::OwnLoss(const Session& session, const Roots& roots, IsMember is_member)
    : session_(session), roots_(roots), is_member_(std::move(is_member)), due_at_start_(samples_due()) {}

std::optional<u64> OwnLoss::cpu_ns(const RecordedEvent& event) const {
  const Target& target = session_.target;
  if (target.kind == Target::Kind::CpuWide) {
    const auto cgroup = std::ranges::find(session_.cgroups, event.cgroup, &Cgroup::path);
    const bool whole = cgroup != session_.cgroups.end() && still_exists(*cgroup) && target.cpus == target.online;
    return whole ? read_cgroup_cpu_ns(cgroup->directory) : std::nullopt;
  }
  const bool launched = target.kind == Target::Kind::Launched;
  const std::vector<int> running = list_processes(roots_);
  const auto is_whole_and_there = [&](const TargetThread& thread) {
    return std::ranges::binary_search(target.processes, thread.pid) && std::ranges::binary_search(running, thread.pid);
  };
  if (!target.inherit || !(launched || std::ranges::all_of(target.threads, is_whole_and_there))) return std::nullopt;
  u64 sum_ns = launched ? reaped_cpu_ns() : 0;
  for (const int pid : running) sum_ns += is_member_(pid) ? read_family_cpu_ns(roots_, pid) : 0;
  return sum_ns;
}

std::optional<double> OwnLoss::samples_due() const {
  if (session_.metadata.extent.partial) return std::nullopt;
  double due = 0;
  for (const RecordedEvent& event : std::span(session_.opened.all()).first(session_.opened.size() - 1)) {
    const std::optional<u64> used_ns = cpu_ns(event);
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
