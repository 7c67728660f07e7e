#include "capture/pipeline.h"

#include <sys/eventfd.h>

namespace prof {
namespace {

constexpr size_t kRingsPerLane = 4;

}  // namespace

Result<std::unique_ptr<Pipeline>> Pipeline::start(std::vector<OpenRing>& rings, Stages stages, size_t cpus) {
  Fd failure(::eventfd(0, EFD_CLOEXEC));
  if (!failure) return fail_errno(errno, "cannot start the recorder's threads");
  std::unique_ptr<Pipeline> pipeline(new Pipeline(std::move(stages), std::move(failure)));

  std::vector<OpenRing*> side_band;
  std::vector<OpenRing*> samples;
  for (OpenRing& ring : rings) {
    if (ring.family == kSideBandRings) side_band.push_back(&ring);
    if (ring.family == kSampleRings) samples.push_back(&ring);
  }
  const size_t lanes = std::min((samples.size() + kRingsPerLane - 1) / kRingsPerLane, cpus);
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
  Lane::Setup setup{std::move(rings), stages_.make_consumer(family), family == kSideBandRings};
  setup.begin_flush = [this] { return round_.load(); };
  setup.flushed = [this, lane = lanes_.size()](u64 round) { return flushed(lane, round); };
  setup.failed = [this](Error error) {
    const std::lock_guard lock(mutex_);
    if (status_) status_ = fail(std::move(error));
    ::eventfd_write(failure_.get(), 1);
  };
  if (family == kSampleRings) {
    setup.patience_ns = stages_.sample_patience_ns;
    const auto has_copy = [](const RecordedEvent& event) { return event.attr.sample_type & PERF_SAMPLE_STACK_USER; };
    if (stages_.events && std::ranges::any_of(stages_.events->all(), has_copy)) setup.trimmed_events = stages_.events;
    setup.before_batch = [side_band = lanes_[0].get()] { side_band->catch_up(); };
  }
  lanes_.push_back(PROF_TRY(Lane::start(std::move(setup))));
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

// The side band's lane goes last, as the others wait for it.
Status Pipeline::finish() {
  for (size_t lane = 1; lane < lanes_.size(); ++lane) lanes_[lane]->stop();
  while (!lanes_.empty()) lanes_.pop_back();
  return status_;
}

}  // namespace prof
