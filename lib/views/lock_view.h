// The parts of a report of wall time that list the locks that threads waited for, and who ended their waits.
#pragma once

#include "base/json.h"
#include "profile/function_names.h"

namespace prof {

// As comment lines, for the first few contended locks, and the first few waits that are not idleness or sleep.
// Without any, it writes nothing.
void write_locks_and_wakers(Sink& out, const Profile& profile, const FunctionNames& names, u32 event);
// Fields of the event's object, with all of them.
void write_locks_and_wakers(JsonWriter& json, const Profile& profile, const FunctionNames& names, u32 event);

}  // namespace prof
