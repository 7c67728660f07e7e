#include "views/recording_info.h"

#include <ctime>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "perfdata/features.h"
#include "profile/time_selection.h"
#include "views/share.h"

namespace prof {
namespace {

std::string describe(const RecordedEvent& event) {
  const Attr& attr = event.attr;
  std::string text = event.name;
  if (is_dummy(attr)) return text + ", which only tracks processes";
  text +=
      attr.freq ? fmt::format(", {} Hz", u64{attr.sample_freq}) : fmt::format(", period {}", u64{attr.sample_period});
  if (attr.sample_type & PERF_SAMPLE_CALLCHAIN) text += ", call chains";
  if (attr.sample_type & PERF_SAMPLE_STACK_USER) text += ", stack copies";
  if (attr.exclude_kernel) text += ", no kernel";
  if (attr.exclude_user) text += ", no user space";
  if (!event.cgroup.empty()) text += ", cgroup " + event.cgroup;
  return text;
}

}  // namespace

std::string format_date(u64 unix_s) {
  const auto time = static_cast<std::time_t>(unix_s);
  std::tm parts{};
  char text[64];
  if (unix_s == 0 || !::gmtime_r(&time, &parts)) return {};
  return {text, std::strftime(text, sizeof text, "%F %T UTC", &parts)};
}

void write_header_line(Sink& out, std::string_view label, std::string_view value) {
  if (!value.empty()) out.print("# {:<20} : {}\n", label, printable(value));
}

std::vector<HeaderLine> describe_machine(const Metadata& metadata, std::string_view version_label) {
  const auto unless_zero = [](u32 number) { return number == 0 ? "" : std::to_string(number); };
  std::vector<HeaderLine> lines = {{"hostname", metadata.hostname},
                                   {"os release", metadata.kernel_release},
                                   {version_label, metadata.recorder_version},
                                   {"arch", metadata.architecture},
                                   {"nrcpus online", unless_zero(metadata.cpus_online)},
                                   {"nrcpus avail", unless_zero(metadata.cpus_available)},
                                   {"cpudesc", metadata.cpu_description},
                                   {"cpuid", metadata.cpu_id}};
  std::erase_if(lines, [](const HeaderLine& line) { return line.value.empty(); });
  return lines;
}

void write_header(Sink& out, const Metadata& metadata, const Survey& survey, std::optional<TimeRange> sample_times) {
  const auto line = [&](std::string_view label, std::string_view value) { write_header_line(out, label, value); };
  line("captured on", format_date(metadata.started_unix_s));
  for (const auto& [label, value] : describe_machine(metadata, "recorder version")) line(label, value);
  if (metadata.memory_kb > 0) line("total memory", format_size(metadata.memory_kb * 1024));
  line("cmdline", join(metadata.command_line, " "));
  for (const RecordedEvent& event : metadata.events) line("event", describe(event));
  line("file size", format_size(survey.file_bytes));
  if (metadata.compression) line("compressed", fmt::format("zstd, level {}", metadata.compression->level));
  line("samples", format_count(survey.samples));
  line("lost samples", format_count(survey.lost.samples));
  if (sample_times) {
    line("time of first sample", format_timestamp(sample_times->first_ns));
    line("time of last sample", format_timestamp(sample_times->last_ns));
    const auto duration_ns = static_cast<double>(sample_times->last_ns - sample_times->first_ns);
    line("sample duration", fmt::format("{:.3f} ms", duration_ns / kNsPerMs));
  }
  out.write("#\n");
}

void write_text_stats(Sink& out, const Metadata& metadata, const Survey& survey,
                      const std::optional<PacketCounts>& packets) {
  u64 total = 0;
  for (const auto& [type, count] : survey.record_counts) total += count;
  out.print("{:>20} events: {:>10}\n", "TOTAL", total);
  for (const auto& [type, count] : survey.record_counts) {
    out.print("{:>20} events: {:>10}  {}\n", record_type_name(type), count, share_text(count, total, false, 7));
  }
  out.print("\n{:>27}: {:>10}\n", "lost samples", survey.lost.samples);
  if (survey.lost.side_band > 0) out.print("{:>27}: {:>10}\n", "lost side-band records", survey.lost.side_band);
  for (const u32 bit : unknown_features(metadata)) out.print("{:>27}: {:>10}\n", "unknown feature, bit", bit);
  if (survey.lost.trace_gaps > 0) out.print("{:>27}: {:>10}\n", "trace truncations", survey.lost.trace_gaps);
  if (survey.aux_bytes > 0) out.print("{:>27}: {:>10}\n", "AUX bytes", survey.aux_bytes);
  if (!packets) return;
  for (const auto& [kind, count] : packets->by_kind) out.print("{:>19} packets: {:>10}\n", kind, count);
  out.print("{:>27}: {:>10}\n", "Intel PT errors", packets->errors);
}

void write_json_stats(Sink& out, const Metadata& metadata, const Survey& survey,
                      const std::optional<PacketCounts>& packets) {
  JsonWriter json(out);
  json.begin_object().field("complete", survey.damage.empty()).field("lost", survey.lost.samples);
  json.field("samples", survey.samples).key("records").begin_object();
  for (const auto& [type, count] : survey.record_counts) json.field(record_type_name(type), count);
  json.end_object().key("unknown_features").begin_array();
  for (const u32 bit : unknown_features(metadata)) json.value(u64{bit});
  json.end_array().field("aux_bytes", survey.aux_bytes);
  if (packets) {
    json.key("pt_packets").begin_object();
    for (const auto& [kind, count] : packets->by_kind) json.field(kind, count);
    json.end_object().field("pt_errors", packets->errors);
  }
  json.end_object();
}

}  // namespace prof
