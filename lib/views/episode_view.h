// What a flight recorder's capture says of its trigger and of memory: as comment lines, or as JSON.
#pragma once

#include "base/json.h"
#include "memory/reclaim.h"
#include "perfdata/episode.h"

namespace prof {

// What fired, the state of memory, who grew and who stalled, in a few lines.
void write_episode_summary(Sink& out, const Episode& episode, const Reclaim& reclaim);
// All that was stored.
void write_episode_details(Sink& out, const Episode& episode);
// The members "trigger" and "memory" of the object that is open.
void write_episode_json(JsonWriter& json, const Episode& episode, const Reclaim& reclaim);

}  // namespace prof
