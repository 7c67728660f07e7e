#include "perfdata/event_names.h"

#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/tracing_data.h"
#include "records/generic_events.h"

namespace prof {
namespace {

using NamesByConfig = std::map<std::pair<u64, u64>, std::string>;  // by type and config

// Lines of "name,type,config", under one key among pairs of strings.
void take_simpleperf_names(Bytes meta_info, NamesByConfig& names) {
  for (Cursor in(meta_info); in.remaining() != 0;) {
    const std::string_view key = in.c_string();
    const std::string_view value = in.c_string();
    if (key != "event_type_info" || value.size() > kLargestRecord * 16) continue;
    for (const std::string_view line : split(value, '\n')) {
      const std::vector<std::string_view> fields = split(line, ',');
      const auto type = fields.size() == 3 ? parse_u64(fields[1]) : std::nullopt;
      const auto config = type ? parse_u64(fields[2]) : std::nullopt;
      if (const auto wanted = config ? names.find({*type, *config}) : names.end(); wanted != names.end()) {
        wanted->second = fields[0];
      }
    }
  }
}

}  // namespace

void apply_event_type(Bytes entry, std::vector<RecordedEvent>& events) {
  Cursor in(entry);
  const u64 config = in.u64();
  // The entry has no type, so it cannot tell cycles from cpu-clock.
  const auto matches = [&](const RecordedEvent& event) { return event.attr.config == config; };
  if (std::count_if(events.begin(), events.end(), matches) != 1) return;
  std::string& name = std::find_if(events.begin(), events.end(), matches)->name;
  if (name.empty()) name = in.padded_text(in.remaining());
}

void name_remaining_events(Metadata& metadata) {
  name_tracepoints(metadata.tracing_data, metadata.events);
  NamesByConfig names;
  for (const RecordedEvent& event : metadata.events) {
    if (event.name.empty()) names[{event.attr.type, event.attr.config}];
  }
  if (names.empty()) return;
  if (const auto found = metadata.other_features.find(kFeatureSimpleperfInfo); found != metadata.other_features.end()) {
    take_simpleperf_names(found->second, names);
  }
  for (RecordedEvent& event : metadata.events) {
    if (event.name.empty()) event.name = names[{event.attr.type, event.attr.config}];
    if (event.name.empty()) event.name = describe_event(event.attr);
  }
}

}  // namespace prof
