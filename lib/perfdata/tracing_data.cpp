#include "perfdata/tracing_data.h"

#include <bit>

#include "base/text.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr std::string_view kTracingMagic = "\x17\x08\x44tracing";

// The rest of the first line of `text`, which is consumed, if it starts with `label`.
std::string_view take_labelled_line(std::string_view& text, std::string_view label) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line.starts_with(label) ? trim(line.substr(label.size())) : std::string_view();
}

void take_formats(Cursor& in, std::string_view system, std::vector<TracepointFormat>& formats) {
  for (u32 left = in.u32(); left > 0 && !in.overran(); --left) {
    const std::string_view text = as_text(in.bytes(in.u64()));
    std::string_view rest = text;
    const std::string_view name = take_labelled_line(rest, "name:");
    const std::optional<u64> id = parse_u64(take_labelled_line(rest, "ID:"));
    if (id && !name.empty() && formats.size() < kStoredEventLimit) formats.push_back({*id, system, name, text});
  }
}

}  // namespace

Result<TracingData> parse_tracing_data(Bytes bytes) {
  Cursor in(bytes);
  if (as_text(in.bytes(kTracingMagic.size())) != kTracingMagic) return fail("its tracepoint formats are damaged");
  in.c_string();  // version
  if ((in.u8() != 0) != (std::endian::native == std::endian::big)) {
    return fail("its tracepoint formats are in the other byte order");
  }
  TracingData data{.long_size = in.u8()};
  in.skip(4);                                   // page size
  for (int header = 0; header < 2; ++header) {  // header_page and header_event describe ftrace's own ring
    in.c_string();
    in.skip(in.u64());
  }
  take_formats(in, "ftrace", data.formats);
  for (u32 left = in.u32(); left > 0 && !in.overran(); --left) take_formats(in, in.c_string(), data.formats);
  in.skip(in.u32());  // kallsyms, which recorders leave empty
  data.kernel_strings = as_text(in.bytes(in.u32()));
  if (in.overran()) return fail("its tracepoint formats are cut short or damaged");
  return data;
}

// From a line like "field:int pid;\toffset:8;\tsize:4;".
std::optional<size_t> payload_offset(std::string_view format, std::string_view declaration) {
  const std::string label = fmt::format("field:{};\toffset:", declaration);
  const size_t at = format.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  format.remove_prefix(at + label.size());
  return parse_u64(format.substr(0, format.find(';')));
}

std::optional<u32> payload_word(Bytes payload, std::optional<size_t> offset) {
  if (!offset || *offset + sizeof(u32) > payload.size()) return std::nullopt;
  return load<u32>(payload.data() + *offset);
}

void name_tracepoints(Bytes tracing_data, std::vector<RecordedEvent>& events) {
  const Result<TracingData> data = parse_tracing_data(tracing_data);
  if (!data) return;
  std::unordered_map<u64, const TracepointFormat*> by_id;
  for (const TracepointFormat& format : data->formats) by_id.emplace(format.id, &format);
  for (RecordedEvent& event : events) {
    const auto found = by_id.find(event.attr.config);
    if (event.attr.type != PERF_TYPE_TRACEPOINT || !event.name.empty() || found == by_id.end()) continue;
    event.name = fmt::format("{:.255}:{:.255}", printable(found->second->system), printable(found->second->name));
  }
}

}  // namespace prof
