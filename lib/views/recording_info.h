// What a recording says of itself and what records it holds, without reading its samples.
#pragma once

#include "base/sink.h"
#include "perfdata/metadata.h"
#include "perfdata/survey.h"
#include "pt/packet_counter.h"

namespace prof {

struct HeaderLine {
  std::string_view label;
  std::string value;
};

// What the recording says of the machine and the recorder, under perf's labels and in its order.
std::vector<HeaderLine> describe_machine(const Metadata& metadata, std::string_view version_label);

// "2026-12-25 03:15:00 UTC"; empty for 0.
std::string format_date(u64 unix_s);
// Nothing for an empty value.
void write_header_line(Sink& out, std::string_view label, std::string_view value);

// Comment lines, which can stand before a report. What the recording does not say is left out.
void write_header(Sink& out, const Metadata& metadata, const Survey& survey, std::optional<TimeRange> sample_times);

void write_text_stats(Sink& out, const Metadata& metadata, const Survey& survey,
                      const std::optional<PacketCounts>& packets);
void write_json_stats(Sink& out, const Metadata& metadata, const Survey& survey,
                      const std::optional<PacketCounts>& packets);

}  // namespace prof
