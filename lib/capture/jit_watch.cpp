#include "capture/jit_watch.h"

#include "base/units.h"
#include "symbols/jit_finder.h"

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
  JitFinder finder;
};

JitWatch::JitWatch(BinaryKeeper& keeper, Roots roots, clockid_t clock)
    : state_(new State{JitFinder(live_search(keeper, std::move(roots), clock))}) {}

JitWatch::~JitWatch() = default;

void JitWatch::observe(const Sideband& record) { state_->finder.observe(record); }

void JitWatch::poll() { state_->finder.poll(); }

void JitWatch::keep_only(const std::function<bool(u32 pid)>& wanted) { state_->finder.keep_only(wanted); }

Buffer JitWatch::collect(const ImageTable& images, const UsedPlaces& used) {
  JitAddresses sampled;
  for (const auto& [id, addresses] : used) {
    if (images[id].is_jit()) sampled[images[id].pid] = addresses;
  }
  // Even without names, so that no reader looks for files that were not there, or were refused, at the time.
  return sampled.empty() ? Buffer() : encode_jit_code(read(sampled));
}

JitCode JitWatch::read(const JitAddresses& sampled) { return state_->finder.collect(sampled); }

}  // namespace prof
