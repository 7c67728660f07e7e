#include "flight/triggers.h"

#include <algorithm>

#include "base/units.h"
#include "flight/pressure_source.h"
#include "flight/tracepoint_source.h"

namespace prof {
namespace {

constexpr u64 kCpuLookNs = kNsPerSecond;
// A service that has just restarted may be in trouble at once. A look at many cgroups is made less often.
constexpr u64 kCgroupLookNs = 100 * kNsPerMs;
constexpr size_t kCgroupsInOneLook = 20;

// The notices say why, and nobody would see them after the error.
Failure no_trigger_left(std::span<const Notice> notices) {
  std::string causes;
  for (const Notice& notice : notices) {
    causes += (causes.empty() ? "" : "\n") + notice.message;
    if (!notice.remedy.empty()) causes += "\n" + notice.remedy;
  }
  return fail("no trigger can fire", causes);
}

}  // namespace

struct Triggers::State {
  clockid_t clock = CLOCK_MONOTONIC;
  bool takes_signal = false;
  u64 look_interval_ns = kCpuLookNs;
  bool armed = false;
  u64 look_at_ns = 0;
  u64 look_at_cpus_at_ns = 0;
  TriggerSources sources;
  std::vector<Notice> notices;

  void add_pressure(const ParsedTrigger& trigger, const std::optional<Cgroup>& cgroup, const Roots& roots) {
    Result<std::unique_ptr<TriggerSource>> source = open_pressure_source(trigger, cgroup, clock, roots);
    if (!source) return notices.push_back(source_missing(trigger.text, source.error()));
    sources.push_back(std::move(*source));
  }
};

Result<Triggers> Triggers::open(std::span<const TriggerRequest> requests, std::span<const Cgroup> cgroups,
                                clockid_t clock, Kernel& kernel, const Roots& roots) {
  std::vector<ParsedTrigger> triggers;
  for (const TriggerRequest& request : requests) triggers.push_back(PROF_TRY(parse_trigger(request)));

  auto state = std::make_unique<State>(State{.clock = clock, .takes_signal = wants_sigusr2(requests)});
  if (!cgroups.empty())
    state->look_interval_ns = std::min(kCpuLookNs, kCgroupLookNs * (1 + cgroups.size() / kCgroupsInOneLook));
  state->sources = PROF_TRY(open_tracepoint_sources(triggers, cgroups, clock, kernel, roots, state->notices));
  for (const ParsedTrigger& trigger : triggers) {
    if (trigger.kind != ParsedTrigger::Kind::Pressure) continue;
    if (cgroups.empty()) state->add_pressure(trigger, std::nullopt, roots);
    for (const Cgroup& cgroup : cgroups) state->add_pressure(trigger, cgroup, roots);
  }
  if (state->sources.empty() && !state->takes_signal) return no_trigger_left(state->notices);
  return Triggers(std::move(state));
}

Triggers::Triggers(std::unique_ptr<State> state) : state_(std::move(state)) {}
Triggers::Triggers(Triggers&& other) noexcept = default;
Triggers::~Triggers() = default;

std::vector<Notice> Triggers::take_notices() {
  std::vector<Notice> notices;
  for (Notice& notice : std::exchange(state_->notices, {})) {
    if (std::ranges::find(notices, notice) == notices.end()) notices.push_back(std::move(notice));
  }
  return notices;
}

Status Triggers::arm() {
  for (const auto& source : state_->sources) source->arm(state_->notices);
  state_->armed = true;
  return check_any_left();
}

Status Triggers::check_any_left() {
  const auto waits = [](const auto& source) { return source->waits_for_cgroup(); };
  if (!state_->armed || state_->takes_signal || std::ranges::any_of(state_->sources, waits)) return {};
  return descriptors().empty() ? no_trigger_left(take_notices()) : Status();
}

void Triggers::disarm() {
  if (!std::exchange(state_->armed, false)) return;
  for (const auto& source : state_->sources) source->disarm();
}

u64 Triggers::follow_machine() {
  const u64 now_ns = monotonic_ns();
  if (now_ns < state_->look_at_ns) return state_->look_at_ns;
  for (const auto& source : state_->sources) source->follow_cgroups(state_->notices);
  if (now_ns >= state_->look_at_cpus_at_ns) {
    for (const auto& source : state_->sources) source->follow_cpus();
    state_->look_at_cpus_at_ns = now_ns + kCpuLookNs;
  }
  return state_->look_at_ns = now_ns + state_->look_interval_ns;
}

std::vector<pollfd> Triggers::descriptors() const {
  std::vector<pollfd> descriptors;
  if (!state_->armed) return descriptors;
  for (const auto& source : state_->sources) source->add_descriptors(descriptors);
  return descriptors;
}

std::optional<Firing> Triggers::check(std::span<const pollfd> polled) {
  std::optional<Firing> earliest;
  for (const auto& source : state_->sources) {
    std::optional<Firing> firing = source->check(polled, state_->notices);
    if (firing && (!earliest || firing->time_ns < earliest->time_ns)) earliest = std::move(firing);
  }
  return earliest;
}

std::string describe_firing(const Firing& fired) {
  return fmt::format("{} fired{}{}", fired.trigger, fired.source == fired.trigger ? "" : ": " + fired.source,
                     fired.detail.empty() ? "" : " " + fired.detail);
}

Firing Triggers::signalled() const {
  return {.trigger = "signal", .source = "signal", .time_ns = clock_ns(state_->clock)};
}

}  // namespace prof
