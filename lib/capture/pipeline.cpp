#include "capture/pipeline.h"

#include <sys/eventfd.h>

#include "base/parallel.h"

namespace prof {
namespace {

constexpr size_t kRingsPerLane = 4;

}  // namespace

Result<std::unique_ptr<Pipeline>> Pipeline::start(std::vector<OpenRing>& rings, Stages stages) {
  Fd failure(::eventfd(0, EFD_CLOEXEC));
  if (!failure) return fail_errno(errno, "cannot start the recorder's threads");
  std::unique_ptr<Pipeline> pipeline(new Pipeline(std::move(stages), std::move(failure)));

  std::vector<OpenRing*> side_band;
  std::vector<OpenRing*> samples;
  for (OpenRing& ring : rings) {
    if (ring.family == kSideBandRings) side_band.push_back(&ring);
    if (ring.family == kSampleRings) samples.push_back(&ring);
  }
  const size_t lanes = std::min((samples.size() + kRingsPerLane - 1) / kRingsPerLane, usable_cpus());
  pipeline->flushed_in_.resize(1 + lanes);
  PROF_TRY(pipeline->add_lane(std::move(side_band), kSideBandRings));
  for (size_t lane = 0; lane < lanes; ++lane) {
    const auto boundary = [&](size_t index) {
      return samples.begin() + static_cast<long>(samples.size() * index / lanes);
    };
    PROF_TRY(pipeline->add_lane({boundary(lane), boundary(lane + 1)}, kSampleRings));
  }
  return pipeline;
}

Status Pipeline::add_lane(std::vector<OpenRing*> rings, RingFamily family) {
  Lane::Hooks hooks{[this] { return round_.load(); },
                    [this, lane = lanes_.size()](u64 round) { return flushed(lane, round); },
                    [this](Error error) {
                      const std::lock_guard lock(mutex_);
                      if (status_) status_ = fail(std::move(error));
                      ::eventfd_write(failure_.get(), 1);
                    }};
  lanes_.push_back(PROF_TRY(
      Lane::start(std::move(rings), stages_.make_consumer(family), family == kSideBandRings, std::move(hooks))));
  return {};
}

void Pipeline::allow_rounds() { round_ = 1; }

// A reader relies on this: a record written after one round ends is no older than everything written before the
// round before that ended. It holds if each round has a whole pass that began after the previous one ended.
Status Pipeline::flushed(size_t lane, u64 round) {
  const std::lock_guard lock(mutex_);
  flushed_in_[lane] = round;
  if (round == 0 || *std::min_element(flushed_in_.begin(), flushed_in_.end()) != round_) return {};
  PROF_TRY(stages_.finish_round());
  ++round_;
  return {};
}

Status Pipeline::finish() {
  while (!lanes_.empty()) lanes_.pop_back();
  return status_;
}

}  // namespace prof
