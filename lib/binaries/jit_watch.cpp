#include "binaries/jit_watch.h"

#include "base/units.h"
#include "jit/jit_finder.h"

namespace prof {
namespace {

JitSearch live_search(BinaryKeeper& keeper, Roots roots, clockid_t clock) {
  const auto root_of = [&keeper](u32 pid, bool /*running*/) { return keeper.root_of(pid); };
  const auto wall_time = [clock](u64 time_ns) {
    const u64 wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(clock) + time_ns;
    return TimeRange{wall_ns, wall_ns};
  };
  return {std::move(roots), root_of, wall_time, clock_ns(CLOCK_REALTIME)};
}

}  // namespace

struct JitWatch::State {
  BinaryKeeper& keeper;
  JitFinder finder;
};

JitWatch::JitWatch(BinaryKeeper& keeper, Roots roots, clockid_t clock)
    : state_(new State{keeper, JitFinder(live_search(keeper, std::move(roots), clock))}) {}

JitWatch::~JitWatch() = default;

void JitWatch::observe(const Sideband& record) { state_->finder.observe(record); }

void JitWatch::poll() { state_->finder.poll(); }

void JitWatch::keep_only(const std::function<bool(u32 pid)>& wanted) { state_->finder.keep_only(wanted); }

void JitWatch::close_idle(const std::function<JitAddresses()>& sampled) {
  state_->finder.close_files([&](u32 pid) { return state_->keeper.is_running(pid); }, kIdleRounds, sampled);
}

std::function<JitCode()> JitWatch::prepare(const JitAddresses& sampled) { return state_->finder.prepare(sampled); }

}  // namespace prof
