// The events of a measurement that are a function's entry or a static probe: where they are, and the hooks there.
#pragma once

#include "events/measurement.h"
#include "hooks/cost_guard.h"
#include "hooks/hit_cost.h"

namespace prof {

class ProbeEvents : public RunCompanion {
 public:
  // Null if `specs` has no such event. One with a glob is replaced by one for each function that it matches.
  static Result<std::unique_ptr<ProbeEvents>> find(std::vector<EventSpec>& specs, const Measurement& measurement,
                                                   const Target& target, Kernel& kernel, const Roots& roots);

  // Indexes into those specs.
  const std::vector<size_t>& events() const { return events_; }
  Hooks& hooks() { return *hooks_; }

  // Writes what is done at a hit of events()[position] in its cgroup. It keeps R6, and ends like a Hooks::Action.
  using HitAction = std::function<void(bpf::Assembler& code, size_t position, bpf::Label done)>;
  // `action_ns` is what that adds to the cost of a hit, on average.
  Status attach(const HitAction& action, u64 action_ns);
  // They took too much of the target's time, and are gone.
  bool stopped_for_cost() const { return stopped_for_cost_; }
  // For keep_up() to call.
  void add_chore(std::function<Status()> chore) { chores_.push_back(std::move(chore)); }

  void turn(bool on) override { hooks_->turn(on); }
  pollfd polled() const override { return hooks_->polled(); }
  Result<u64> keep_up() override;
  void finish() override { hooks_->remove(); }
  std::vector<Notice> take_notices() override;

 private:
  // The copies of an event for several cgroups share one, so that a hit runs one program.
  struct Probe {
    std::string name;  // of the function
    std::vector<Site> sites;
    struct User {
      size_t position;
      std::optional<size_t> cgroup;
    };
    std::vector<User> users;
  };

  void guard_cost(u64 now_ns);

  std::unique_ptr<Hooks> hooks_;
  std::vector<Probe> probes_;
  std::vector<size_t> events_;
  std::vector<std::function<Status()>> chores_;
  std::vector<Notice> notices_;

  double max_overhead_percent_ = 0;
  CostGuard::CpuClock target_cpu_ns_;
  std::optional<CostGuard> guard_;
  HitCosts hit_costs_;
  u64 check_at_ns_ = 0;
  bool stopped_for_cost_ = false;
};

}  // namespace prof
