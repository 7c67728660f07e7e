// The results of `prof latency`, for people and for programs.
#pragma once

#include "base/json.h"
#include "timing/latency_session.h"

namespace prof {

void write_latency_text(Sink& out, const LatencyResult& result);
// `more` may add fields to the outermost object.
void write_latency_json(Sink& out, const LatencyResult& result, const std::function<void(JsonWriter&)>& more = {});

}  // namespace prof
