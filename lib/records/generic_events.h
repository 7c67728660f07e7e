// The events that the kernel numbers alike on every machine, under perf's names for them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/abi.h"

namespace prof {

struct GenericEvent {
  std::string name;
  std::string other_name;  // may be empty
  u32 type = 0;
  u64 config = 0;
};

// Hardware, software and cache events, each under its usual name.
std::vector<GenericEvent> list_generic_events();
// Also knows the other spellings of cache events, and raw events (rNNN).
std::optional<GenericEvent> find_generic_event(std::string_view name);

// For a recording that does not name its events: "cycles:u", "raw 0x3c".
std::string describe_event(const Attr& attr);

}  // namespace prof
