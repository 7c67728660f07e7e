#include "pipeline/pipeline.h"

#include <sys/eventfd.h>

namespace prof {
namespace {

constexpr size_t kRingsPerLane = 4;

}  // namespace

Result<std::unique_ptr<Pipeline>> Pipeline::start(std::vector<OpenRing>& rings, const EventTable& events,
                                                  Stages& stages, const Options& options) {
  Fd failure(::eventfd(0, EFD_CLOEXEC));
  if (!failure) return fail_errno(errno, "cannot start the recorder's threads");
  std::unique_ptr<Pipeline> pipeline(new Pipeline(stages, std::move(failure)));

  std::vector<OpenRing*> side_band;
  std::vector<OpenRing*> samples;
  for (OpenRing& ring : rings) {
    if (ring.family == kSideBandRings) side_band.push_back(&ring);
    if (ring.family == kSampleRings) samples.push_back(&ring);
  }
  const size_t lanes = std::min((samples.size() + kRingsPerLane - 1) / kRingsPerLane, options.cpus);
  pipeline->flushed_in_.resize(1 + lanes);
  PROF_TRY(pipeline->add_lane(kSideBandRings, {.rings = std::move(side_band),
                                               .side_band_attr = &events.all().back().attr,
                                               .pause_ns = options.side_band_pause_ns}));
  const auto has_copy = [](const RecordedEvent& event) { return event.attr.sample_type & PERF_SAMPLE_STACK_USER; };
  const bool trims = options.trims_copies && std::ranges::any_of(events.all(), has_copy);
  for (size_t lane = 0; lane < lanes; ++lane) {
    const auto boundary = [&](size_t index) {
      return samples.begin() + static_cast<long>(samples.size() * index / lanes);
    };
    PROF_TRY(pipeline->add_lane(kSampleRings, {.rings = {boundary(lane), boundary(lane + 1)},
                                               .side_band = pipeline->lanes_[0].get(),
                                               .patience_ns = options.sample_patience_ns,
                                               .trimmed_events = trims ? &events : nullptr}));
  }
  return pipeline;
}

Status Pipeline::add_lane(RingFamily family, Lane::Setup setup) {
  setup.index = lanes_.size();
  setup.consumer = stages_.make_stages(family);
  lanes_.push_back(PROF_TRY(Lane::start(*this, std::move(setup))));
  return {};
}

void Pipeline::begin() {
  round_ = 1;
  lanes_[0]->catch_up();
}

void Pipeline::failed(Error error) {
  const std::lock_guard lock(mutex_);
  if (status_) status_ = fail(std::move(error));
  ::eventfd_write(failure_.get(), 1);
}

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
