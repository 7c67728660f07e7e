#include "script/header_text.h"

#include <ctime>

#include "base/text.h"
#include "script/appendf.h"
#include "script/attr_text.h"
#include "views/recording_info.h"

namespace prof {
namespace {

constexpr u64 kNsPerMicrosecond = 1000;

std::string local_time(u64 unix_s, const char* format) {
  const auto time = static_cast<std::time_t>(unix_s);
  std::tm parts{};
  char text[64];
  if (!::localtime_r(&time, &parts)) return {};
  return {text, std::strftime(text, sizeof text, format, &parts)};
}

std::string to_microseconds(u64 time_ns) {
  return fmt::format("{}.{:06}", time_ns / kNsPerSecond, time_ns % kNsPerSecond / kNsPerMicrosecond);
}

void write_event_line(Sink& out, const RecordedEvent& event) {
  std::string line = fmt::format("# event : name = {}, ", printable(event.name));
  for (size_t index = 0; index < event.ids.size(); ++index) {
    appendf(line, "{} {}", index == 0 ? ", id = {" : ",", event.ids[index]);
  }
  if (!event.ids.empty()) line += " }";
  append_attr_text(event.attr, line);
  out.print("{}\n", line);
}

void write_pmus_and_groups(Sink& out, const Metadata& metadata) {
  std::vector<std::string> pmus;
  for (const auto& [name, type] : metadata.pmu_types) pmus.push_back(fmt::format("{} = {}", name, type));
  if (!pmus.empty()) out.print("# pmu mappings: {}\n", printable(join(pmus, ", ")));
  u64 next = 0;
  for (const EventGroup& group : metadata.groups) {
    if (group.leader < next) continue;
    std::vector<std::string> names;
    for (next = group.leader; next < metadata.events.size() && names.size() < group.members; ++next) {
      names.push_back(metadata.events[next].name);
    }
    out.print("# group: {}{{{}}}\n", group.name == "{anon_group}" ? "" : printable(group.name),
              printable(join(names, ",")));
  }
}

void write_clock_reference(Sink& out, const ClockReference& clock) {
  constexpr std::pair<u32, std::string_view> kClocks[] = {{CLOCK_REALTIME, "realtime"},
                                                          {CLOCK_MONOTONIC, "monotonic"},
                                                          {CLOCK_MONOTONIC_RAW, "monotonic_raw"},
                                                          {CLOCK_BOOTTIME, "boottime"},
                                                          {CLOCK_TAI, "tai"}};
  std::string_view name = "(not found)";
  for (const auto& [id, known] : kClocks) {
    if (id == clock.clock_id) name = known;
  }
  out.print("# clockid: {} ({})\n", name, clock.clock_id);
  out.print("# reference time: {}.{:06} = {} (TOD) = {}.{:09} ({})\n",
            local_time(clock.wall_ns / kNsPerSecond, "%F %T"), clock.wall_ns % kNsPerSecond / kNsPerMicrosecond,
            to_microseconds(clock.wall_ns), clock.clock_ns / kNsPerSecond, clock.clock_ns % kNsPerSecond, name);
}

}  // namespace

void write_perf_header(Sink& out, const Recording& recording) {
  const Metadata& metadata = recording.metadata();
  const u64 captured_s =
      metadata.started_unix_s ? metadata.started_unix_s : recording.survey().modified_ns / kNsPerSecond;
  out.print("# ========\n# captured on    : {}\n", local_time(captured_s, "%a %b %e %T %Y"));
  for (const auto& [label, value] : describe_machine(metadata, "perf version")) {
    out.print("# {} : {}\n", label, printable(value));
  }
  if (metadata.memory_kb != 0) out.print("# total memory : {} kB\n", metadata.memory_kb);
  if (!metadata.command_line.empty()) out.print("# cmdline : {} \n", printable(join(metadata.command_line, " ")));
  for (const RecordedEvent& event : metadata.events) write_event_line(out, event);
  if (std::any_of(metadata.events.begin(), metadata.events.end(),
                  [](const RecordedEvent& event) { return event.attr.sample_type & PERF_SAMPLE_BRANCH_STACK; })) {
    out.write("# contains samples with branch stack\n");
  }
  write_pmus_and_groups(out, metadata);
  if (recording.survey().aux_bytes != 0) out.write("# contains AUX area data (e.g. instruction trace)\n");
  if (const auto& times = metadata.sample_times) {
    out.print("# time of first sample : {}\n# time of last sample : {}\n# sample duration : {:10.3f} ms\n",
              to_microseconds(times->first_ns), to_microseconds(times->last_ns),
              static_cast<double>(times->last_ns - times->first_ns) / kNsPerMs);
  }
  if (const u64 resolution_ns = metadata.clock_resolution_ns.value_or(0); resolution_ns != 0) {
    out.print("# clockid frequency: {} MHz\n", kNsPerMicrosecond / resolution_ns);
  }
  if (const auto& compression = metadata.compression) {
    out.print("# compressed : Zstd, level = {}, ratio = {}\n", compression->level, compression->ratio);
  }
  if (metadata.clock_reference) write_clock_reference(out, *metadata.clock_reference);
  out.write("# ========\n#\n");
}

}  // namespace prof
