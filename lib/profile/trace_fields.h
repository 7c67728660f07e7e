// A tracepoint's fields, as sort keys name them and as an Entry's detail holds them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace prof {

inline constexpr std::string_view kWholeTrace = "[trace]";  // in place of a field: the event's own print format
inline constexpr std::string_view kEveryField = "*";
inline constexpr std::string_view kRawSuffix = "/raw";  // after a field: the number, and not what it stands for

// An event of a recording, and its fields without the common ones.
struct TracepointFields {
  std::string event;
  std::vector<std::string> fields;
};

struct TraceField {
  std::string event;  // "sched:sched_switch" or "sched_switch"; empty for any
  std::string field;

  bool is_for(std::string_view event_name) const;
  bool operator==(const TraceField&) const = default;
};

struct FieldValue {
  std::string_view field;
  std::string_view value;
};

// Neither text may hold a zero byte.
void append_field(std::string& detail, FieldValue item);
std::vector<FieldValue> fields_in(std::string_view detail);
std::optional<std::string_view> field_in(std::string_view detail, std::string_view field);

}  // namespace prof
