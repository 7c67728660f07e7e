#include "capture/jit_watch.h"

#include "base/units.h"
#include "symbols/jit_finder.h"

namespace prof {

struct JitWatch::State {
  JitFinder finder;
};

JitWatch::JitWatch(BinaryKeeper& keeper, Roots roots, clockid_t clock)
    : state_(new State{JitFinder({.roots = std::move(roots),
                                  .root_of = [&keeper](u32 pid, bool /*running*/) { return keeper.root_of(pid); },
                                  .wall_time =
                                      [clock](u64 time_ns) {
                                        const u64 wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(clock) + time_ns;
                                        return TimeRange{wall_ns, wall_ns};
                                      }})}) {}

JitWatch::~JitWatch() = default;

void JitWatch::observe(const Sideband& record) { state_->finder.observe(record); }

void JitWatch::poll() { state_->finder.poll(); }

Buffer JitWatch::collect(const ImageTable& images, const UsedPlaces& used) {
  JitAddresses sampled;
  for (const auto& [id, addresses] : used) {
    if (images[id].is_jit()) sampled[images[id].pid] = addresses;
  }
  // Even without names, so that no reader looks for files that were not there, or were refused, at the time.
  return sampled.empty() ? Buffer() : encode_jit_code(state_->finder.collect(sampled));
}

}  // namespace prof
