// The slow calls of `prof latency --slower-than`, as text and as JSON.
#pragma once

#include "base/json.h"
#include "latency/slow_calls.h"

namespace prof {

// `lost` were slow too, and are in none of the tables.
void write_slow_calls(Sink& out, const SlowCalls& slow, u64 lost);
// The key "slow_calls" and its value.
void write_slow_calls(JsonWriter& json, const SlowCalls& slow, u64 lost);

}  // namespace prof
