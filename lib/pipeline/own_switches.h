// The stage that keeps the switches which prof's own readers cause out of a recording of wall time.
#pragma once

#include "pipeline/consumer.h"
#include "probes/prompt_source.h"

namespace prof {

// It is just `next` for any other recording. `source` and `opened` must outlive it.
std::unique_ptr<RecordConsumer> make_own_switches_stage(const PromptSource& source, const EventTable& opened,
                                                        std::unique_ptr<RecordConsumer> next);

}  // namespace prof
