// What a thread was doing, in words, and why it waited, from the kernel's frames.
#pragma once

#include "profile/profile.h"

namespace prof {

inline constexpr size_t kThreadStateCount = static_cast<size_t>(ThreadState::Unknown) + 1;

// As in --state, --sort state and JSON.
std::string_view state_name(ThreadState state);
Result<ThreadState> parse_thread_state(std::string_view name);

// Time that no sample of the CPU stands for has a made-up innermost frame, such as "[lock]", in an image of this name.
// So it is in no function's own time, and formats that know only stacks still show the state.
inline constexpr std::string_view kStateMarkImage = "[wall]";
std::string_view state_mark(ThreadState state);
bool is_state_mark(const Profile& profile, LocationId location);

bool has_wall_time(const Profile& profile);

// Of a thread that blocked with this stack. Blocked when its kernel frames have no names, and nothing when they show
// that it was exiting.
std::optional<ThreadState> cause_of_wait(const Profile& profile, StackId stack);

}  // namespace prof
