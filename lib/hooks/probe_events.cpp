#include "hooks/probe_events.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "events/grammar.h"
#include "sites/target_files.h"

namespace prof {
namespace {

using NamedSites = std::vector<std::pair<std::string, std::vector<Site>>>;

Result<NamedSites> find_event_sites(TargetFiles& files, const ProbeRequest& request) {
  if (request.kind == ProbeRequest::Kind::StaticProbe)
    return NamedSites{{"", PROF_TRY(files.find_static_probe(request.text)).sites}};
  NamedSites found;
  for (const FunctionSites& function : PROF_TRY(files.find_functions(request.text, TargetFiles::Need::Entries))) {
    std::vector<Site>& entries = found.emplace_back(function.name, std::vector<Site>()).second;
    for (const FunctionBody& body : function.bodies) entries.push_back(body.entry);
  }
  return found;
}

// A blank one stands for the whole machine. None if that is all.
std::vector<Cgroup> cgroups_of_probes(std::span<const EventSpec> specs) {
  std::vector<Cgroup> cgroups;
  for (const EventSpec& spec : specs) {
    const Cgroup cgroup = spec.cgroup.value_or(Cgroup());
    if (spec.probe && std::ranges::count(cgroups, cgroup) == 0) cgroups.push_back(cgroup);
  }
  if (cgroups == std::vector<Cgroup>(1)) cgroups.clear();
  return cgroups;
}

}  // namespace

Result<std::unique_ptr<ProbeEvents>> ProbeEvents::find(std::vector<EventSpec>& specs, const Measurement& measurement,
                                                       const Target& target, Kernel& kernel, const Roots& roots) {
  if (std::ranges::none_of(specs, [](const EventSpec& spec) { return spec.probe.has_value(); })) return nullptr;
  auto made = std::make_unique<ProbeEvents>();
  const std::vector<Cgroup> cgroups = cgroups_of_probes(specs);
  made->hooks_ = PROF_TRY(Hooks::open(target, cgroups, kernel, roots));
  const bool is_confined = std::ranges::count(cgroups, Cgroup()) == 0;
  const std::span<const Cgroup> confines = is_confined ? std::span(cgroups) : std::span<const Cgroup>();
  made->max_overhead_percent_ = measurement.max_overhead_percent.value_or(kDefaultMaxOverheadPercent);
  made->target_cpu_ns_ = target_cpu_clock(target, confines, roots);
  TargetFiles files(measurement.target, target, confines, roots);

  std::map<ProbeRequest, std::pair<size_t, size_t>> ranges;  // of probes_
  for (const EventSpec& spec : std::exchange(specs, {})) {
    if (!spec.probe) {
      specs.push_back(spec);
      continue;
    }
    if (!ranges.contains(*spec.probe)) {
      Result<NamedSites> found = find_event_sites(files, *spec.probe);
      if (!found) return fail_in(fmt::format("event '{}'", spec.name), found.error());
      ranges[*spec.probe] = {made->probes_.size(), found->size()};
      for (auto& [name, sites] : *found) made->probes_.push_back({name, std::move(sites)});
    }
    std::optional<size_t> cgroup;
    if (spec.cgroup && cgroups.size() > 1) cgroup = std::ranges::find(cgroups, *spec.cgroup) - cgroups.begin();
    const auto [first, count] = ranges[*spec.probe];
    for (Probe& probe : std::span(made->probes_).subspan(first, count)) {
      probe.users.push_back({made->events_.size(), cgroup});
      made->events_.push_back(specs.size());
      specs.push_back(spec);
      if (count > 1) specs.back().name = fmt::format("{}:{}", kFunctionEvent, printable(probe.name));
    }
  }
  if (made->max_overhead_percent_ < 100) made->hit_costs_ = PROF_TRY(measure_hit_costs(kernel, roots));
  made->notices_ = files.take_notices();
  return made;
}

Status ProbeEvents::attach(const HitAction& action, u64 action_ns) {
  guard_.emplace(max_overhead_percent_, monotonic_ns(), target_cpu_ns_);
  for (const Probe& probe : probes_) {
    u64 hit_ns = 0;
    for (const Site& site : probe.sites) hit_ns = std::max(hit_ns, hit_costs_.at(site) + action_ns);
    PROF_TRY(hooks_->add(probe.sites, Hooks::Moment::AtSite, hit_ns,
                         [this, &probe, action](bpf::Assembler& code, bpf::Label /*done*/) {
                           for (const Probe::User& user : probe.users) {
                             const bpf::Label next = code.label();
                             if (user.cgroup) hooks_->jump_unless_in_cgroup(code, *user.cgroup, next);
                             action(code, user.position, next);
                             code.bind(next);
                           }
                         }));
  }
  return {};
}

void ProbeEvents::guard_cost(u64 now_ns) {
  std::vector<u64> cost_ns;
  u64 hits = 0;
  for (const Hooks::Hits& on_cpu : hooks_->hits()) {
    cost_ns.push_back(on_cpu.cost_ns);
    hits += on_cpu.count;
  }
  const std::optional<double> percent = guard_->check(now_ns, cost_ns);
  if (!percent) return;
  hooks_->remove();
  stopped_for_cost_ = true;
  notices_.push_back(
      {fmt::format("the probes were removed after {}, because they took about {:.0f}% of the target's time",
                   count_of(hits, "hit"), *percent),
       fmt::format("the target runs on without them, and their later hits are not measured\n"
                   "probe something that is called less often, or allow more than {}% with --max-overhead",
                   max_overhead_percent_)});
}

Result<u64> ProbeEvents::keep_up() {
  if (const u64 now_ns = monotonic_ns(); now_ns >= check_at_ns_) {
    guard_cost(now_ns);
    check_at_ns_ = stopped_for_cost_ ? ~u64{0} : now_ns + CostGuard::kIntervalNs;
  }
  for (const auto& chore : chores_) PROF_TRY(chore());
  return std::min(check_at_ns_, PROF_TRY(hooks_->keep_up()));
}

std::vector<Notice> ProbeEvents::take_notices() {
  std::ranges::move(hooks_->take_notices(), std::back_inserter(notices_));
  return std::exchange(notices_, {});
}

}  // namespace prof
