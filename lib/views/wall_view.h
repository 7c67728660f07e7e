// The part of a report that splits each thread's wall time by state.
#pragma once

#include "base/json.h"
#include "profile/profile.h"

namespace prof {

// "1.204 s"
std::string format_wall_time(u64 ns);
// "120 samples", or for wall time, whose waits are timed and not sampled, "1.204 s".
std::string describe_weight(const Profile::Event& event, Weight weight);

// As comment lines: where the time that was not idle went, and then the first few threads.
void write_thread_times(Sink& out, const Profile& profile, u32 event);
// Fields of the event's object, for every thread.
void write_thread_times(JsonWriter& json, const Profile& profile, u32 event);

}  // namespace prof
