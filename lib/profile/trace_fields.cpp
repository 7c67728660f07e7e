#include "profile/trace_fields.h"

#include "base/text.h"

namespace prof {

bool TraceField::is_for(std::string_view event_name) const {
  const std::vector<std::string_view> parts = split(event_name, ':');  // modifiers may follow the name
  if (event.empty() || event == event_name) return true;
  return parts.size() > 1 && (event == parts[1] || event == std::string(parts[0]) + ':' + std::string(parts[1]));
}

void append_field(std::string& detail, FieldValue item) {
  detail.append(item.field).append(1, '\0').append(item.value).append(1, '\0');
}

std::vector<FieldValue> fields_in(std::string_view detail) {
  const std::vector<std::string_view> texts = split(detail, '\0');
  std::vector<FieldValue> items;
  for (size_t at = 0; at + 1 < texts.size(); at += 2) items.push_back({texts[at], texts[at + 1]});
  return items;
}

std::optional<std::string_view> field_in(std::string_view detail, std::string_view field) {
  for (const FieldValue& item : fields_in(detail)) {
    if (item.field == field) return item.value;
  }
  return std::nullopt;
}

}  // namespace prof
