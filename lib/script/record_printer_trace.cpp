// RecordPrinter's lines for the items of a decoded trace, which perf prints as samples of events that it makes up.
#include "script/columns.h"
#include "script/record_printer.h"
#include "script/trace_text.h"

namespace prof {

void RecordPrinter::append(const TraceLine& line, std::string& out) {
  const TraceItem& item = line.item;
  // Whoever was running, an error may hide what a chosen thread did.
  if (item.type == TraceItem::Type::Error) return append_trace_error(item, out);
  const size_t event = recording_.events().size() + static_cast<size_t>(item.type);
  const EventLayout& layout = context_.layouts[event];
  SampleReader::Task& task = reader_.task_of(item);
  const ChainFrame from = traced_frame(item.from);
  if (layout.fields.empty() || !is_chosen(task, from)) return;

  static constexpr std::array<u8, kRecordHeaderSize> kBareHeader{};
  const std::string unnamed = task.state.comm == nullptr ? comm_of(task.state, task.tid) : std::string();
  append_start(Record(kBareHeader), layout, task.state.comm == nullptr ? unnamed : *task.state.comm, id_of(item), out);
  append_event(event, item.type == TraceItem::Type::Sample ? item.period : 1, item, out);
  if (item.type == TraceItem::Type::Branch) return append_branch(line, event, task.state, out);

  if (layout.fields.has(ScriptField::Synth) && item.type == TraceItem::Type::Ptwrite) {
    append_ptwrite(item.payload, layout.exact_ptwrites, out);
  }
  if (layout.fields.has(ScriptField::Addr)) append_digits<16>(out, item.to, 16);
  const auto visit_stack = [&](auto visit) {
    visit(from);
    for (const u64 caller : line.callers) visit(traced_frame(caller, true));
  };
  if (layout.fields.has(ScriptField::Ip)) append_code(event, from, visit_stack, task.state, out);
  out += '\n';
}

void RecordPrinter::append_branch(const TraceLine& line, size_t event, const TaskState& task, std::string& out) {
  const FieldSet fields = context_.layouts[event].fields;
  const PlaceText& places = context_.places;
  FieldSet on_one_line = fields;
  on_one_line.remove({ScriptField::Srcline});
  const auto text_of = [&](u64 address) -> std::string_view {
    const ChainFrame frame = traced_frame(address);
    return branch_ends_.get(frame, task, [&](Place place) {
      return places.sampled_address(frame, places.settle(place, task), on_one_line);
    });
  };
  if (fields.has(ScriptField::Callindent)) append_call_indent(line, fields, task, out);
  if (fields.has(ScriptField::Ip)) out += text_of(line.item.from);
  if (fields.has(ScriptField::Addr)) (out += " =>") += text_of(line.item.to);
  if (fields.has(ScriptField::Srcline)) places.append_source_line(place_at(line.item.from, task), out);
  out += '\n';
}

void RecordPrinter::append_call_indent(const TraceLine& line, FieldSet fields, const TaskState& task,
                                       std::string& out) {
  const TraceItem& item = line.item;
  const PlaceText& places = context_.places;
  if (fields.has(ScriptField::Dso) && !fields.has(ScriptField::Ip) && !fields.has(ScriptField::Addr)) {
    const size_t name = out.size() + 1;
    places.append_binary(place_at(item.from, task), out);
    out.pop_back();
    pad_from(out, name, options_.binary_width);
    out += ")\t";
  }
  const size_t start = out.size();
  const u64 address = is_indented_by_target(item) ? item.to : is_return(item) || item.trace_ends ? item.from : 0;
  if (address != 0) {
    // A return is level with its call, which is no longer open.
    out.append(size_t{4} * (line.depth + (is_return(item) ? 1 : 0)), ' ');
    const std::string_view name = places.function_name(place_at(address, task));
    out += name;
    if (name.empty()) append_digits<16>(out, address, 16);
  }
  // The column's width changes seldom, and in steps, so that what follows lines up.
  const size_t width = out.size() - start;
  if (width > indent_width_ || (width != 0 && width + 52 < indent_width_)) indent_width_ = (width + 35) / 32 * 32;
  pad_from(out, start, indent_width_);
}

}  // namespace prof
