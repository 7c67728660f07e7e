#include "base/json.h"
#include "base/text.h"
#include "views/annotation_view.h"
#include "views/report.h"

namespace prof {
namespace {

// Kernel addresses do not fit in the doubles of many JSON readers.
std::string address_text(u64 address) { return fmt::format("{:#x}", address); }

void write_source_line(JsonWriter& json, const Annotation::SourceLine& line) {
  json.begin_object();
  if (line.line != 0) json.field("file", line.file).field("line", line.line);
  if (line.text) json.field("text", *line.text).field("may_have_changed", line.doubtful);
  json.key("inlined").begin_array();
  for (const std::string& name : line.inlined) json.value(name);
  json.end_array().field("samples", line.weight.samples).field("period", line.weight.period).end_object();
}

void write_annotated_instruction(JsonWriter& json, const Annotation::Instruction& instruction) {
  json.begin_object().field("address", address_text(instruction.address));
  if (!instruction.bytes.empty()) json.field("bytes", to_hex(instruction.bytes));
  if (!instruction.mnemonic.empty())
    json.field("mnemonic", instruction.mnemonic).field("operands", instruction.operands);
  if (instruction.target) json.field("target", address_text(*instruction.target));
  if (!instruction.target_name.empty()) json.field("target_name", instruction.target_name);
  if (instruction.inexact) json.field("inexact", true);
  if (instruction.source) json.field("source", *instruction.source);
  json.field("samples", instruction.weight.samples).field("period", instruction.weight.period).end_object();
}

void write_annotated_function(JsonWriter& json, const Annotation& function) {
  json.begin_object().field("sym", function.name).field("dso", function.binary).field("has_code", function.has_code);
  if (function.has_code) json.field("path", function.path);
  if (!function.lines_only) json.field("start", address_text(function.start));
  json.field("samples", function.weight.samples).field("period", function.weight.period);
  write_notices(json, "warnings", function.notices);
  json.key("lines").begin_array();
  for (const Annotation::SourceLine& line : function.lines) write_source_line(json, line);
  json.end_array().key("instructions").begin_array();
  for (const Annotation::Instruction& each : function.instructions) {
    if (!function.lines_only) write_annotated_instruction(json, each);
  }
  json.end_array().end_object();
}

}  // namespace

void write_annotation_json(Sink& out, std::span<const AnnotatedEvent> events, const Quality& quality,
                           std::span<const Notice> damage, const std::optional<Coverage>& coverage) {
  JsonWriter json(out);
  json.begin_object().field("complete", damage.empty()).field("lost", quality.lost);
  if (coverage) write_coverage(json, *coverage);
  write_quality(json, quality);
  write_notices(json, "warnings", quality.warnings);
  write_notices(json, "damage", damage);
  json.key("events").begin_array();
  for (const AnnotatedEvent& each : events) {
    json.begin_object().field("name", each.event.name);
    if (!each.event.cgroup.empty()) json.field("cgroup", each.event.cgroup);
    json.field("samples", each.event.total.samples).field("period", each.event.total.period);
    json.field("unfiltered_samples", each.unfiltered.samples).field("unfiltered_period", each.unfiltered.period);
    json.field("functions_left_out", each.left_out).key("functions").begin_array();
    for (const Annotation& function : each.functions) write_annotated_function(json, function);
    json.end_array().end_object();
  }
  json.end_array().end_object();
}

}  // namespace prof
