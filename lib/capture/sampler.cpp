#include "capture/sampler.h"

#include "capture/already_running.h"

namespace prof {
namespace {

// How long stacks may go on being cut by a small copy before the large one is back.
constexpr u64 kCopySizeReactionNs = 40 * kNsPerMs;

}  // namespace

Sampler::Sampler(Session& session, const Roots& roots, StackStages::Options options,
                 std::function<void(const Notice&)> tell)
    : session_(session),
      roots_(roots),
      tell_(std::move(tell)),
      tracker_(session.metadata, roots),
      stacks_(session.opened, tracker_, copy_size_, options) {}

Status Sampler::start(Destination destination) {
  destination_ = std::move(destination);
  Pipeline::Stages stages{[this](RingFamily family) { return make_stages(family); }, [this] { return finish_round(); }};
  if (session_.events.events().size() > session_.opened.size()) stages.sample_patience_ns = kCopySizeReactionNs;
  pipeline_ = PROF_TRY(Pipeline::start(session_.events.rings(), std::move(stages)));
  PROF_TRY(session_.events.start_tracking());
  const AlreadyRunning running = describe_already_running(session_.opened.all().back(), session_.target, roots_);
  PROF_TRY(destination_.already_running(tracker_.add_already_running(running.records)));
  warn(running.notices);
  pipeline_->allow_rounds();
  return session_.run.start(session_.events);
}

Status Sampler::stop() {
  session_.events.stop();
  return pipeline_->finish();
}

void Sampler::warn(std::span<const Notice> notices) {
  for (const Notice& notice : notices) {
    tell_(notice);
    session_.metadata.notices.push_back(notice);
  }
}

std::unique_ptr<RecordConsumer> Sampler::make_stages(RingFamily family) {
  std::unique_ptr<RecordConsumer> last = tally_.make_stage(family, destination_.make_stage(family));
  return family == kSideBandRings ? tracker_.make_stage(std::move(last)) : stacks_.make_stage(std::move(last));
}

Status Sampler::finish_round() {
  copy_size_.confirm();
  tracker_.finish_round(destination_.needs_past_since_ns ? destination_.needs_past_since_ns() : ~u64{0});
  return destination_.finish_round();
}

}  // namespace prof
