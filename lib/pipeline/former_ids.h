// A counter that is reopened after its CPU was offline has an id that the recording's header lacks. This stage makes
// its records look like those of the counter that it replaced.
#pragma once

#include "events/event_set.h"
#include "pipeline/consumer.h"
#include "records/event_table.h"

namespace prof {

// `opened` describes the records as the kernel writes them. It and `events` must outlive the stage.
std::unique_ptr<RecordConsumer> make_former_ids_stage(const EventSet& events, const EventTable& opened,
                                                      std::unique_ptr<RecordConsumer> next);

}  // namespace prof
