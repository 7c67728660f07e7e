#include "pipeline/own_switches.h"

#include "probes/reader_turns.h"

namespace prof {
namespace {

class OwnSwitchesStage : public PassingStage {
 public:
  OwnSwitchesStage(const PromptSource& source, const EventTable& opened, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), source_(source), opened_(opened) {}

  Status consume(Bytes records) override {
    if (!source_.has_started()) return next->consume(records);
    const auto was_readers = std::bind_front(&PromptSource::was_readers_time, &source_);
    return next->consume(without_readers_switches(records, opened_, was_readers, kept_));
  }

 private:
  const PromptSource& source_;
  const EventTable& opened_;
  Buffer kept_;
};

}  // namespace

std::unique_ptr<RecordConsumer> make_own_switches_stage(const PromptSource& source, const EventTable& opened,
                                                        std::unique_ptr<RecordConsumer> next) {
  const Attr& first = opened[0].attr;
  const bool is_wall = is_clock(first) && first.context_switch &&
                       std::ranges::any_of(opened.all(), samples_switches, &RecordedEvent::attr);
  if (!is_wall) return next;
  return std::make_unique<OwnSwitchesStage>(source, opened, std::move(next));
}

}  // namespace prof
