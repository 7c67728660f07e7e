// The times that stat offers as events, though no counter of the kernel's keeps them.
#pragma once

#include <string_view>

namespace prof {

enum class ToolEvent { None, DurationTime, UserTime, SystemTime };

struct NamedToolEvent {
  std::string_view name;
  ToolEvent event;
};

inline constexpr NamedToolEvent kToolEvents[] = {{"duration_time", ToolEvent::DurationTime},
                                                 {"user_time", ToolEvent::UserTime},
                                                 {"system_time", ToolEvent::SystemTime}};

}  // namespace prof
