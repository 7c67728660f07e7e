// The container in which a recording keeps tracefs's descriptions of its tracepoints.
#pragma once

#include "base/result.h"
#include "records/event_table.h"

namespace prof {

struct TracepointFormat {
  u64 id = 0;  // the attr's config
  std::string_view system;
  std::string_view name;
  std::string_view text;  // the whole format file
};

// The views point into the bytes that were parsed.
struct TracingData {
  u8 long_size = 8;
  std::vector<TracepointFormat> formats;
  std::string_view kernel_strings;  // printk_formats: lines of `0xADDRESS : "text"`
};

Result<TracingData> parse_tracing_data(Bytes bytes);

// Of the field that a format file declares as, say, "int pid".
std::optional<size_t> payload_offset(std::string_view format, std::string_view declaration);
std::optional<u32> payload_word(Bytes payload, std::optional<size_t> offset);

// Gives "system:name" to each tracepoint event that has no name and that `tracing_data` describes.
void name_tracepoints(Bytes tracing_data, std::vector<RecordedEvent>& events);

}  // namespace prof
