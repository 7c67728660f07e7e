#include "script/record_printer.h"

#include "base/text.h"
#include "script/columns.h"
#include "script/field_text.h"
#include "script/printed_frames.h"
#include "script/raw_dump.h"
#include "script/record_text.h"
#include "script/trace_text.h"

namespace prof {
namespace {

constexpr u64 kSecondNs = 1'000'000'000;

// The task that a record is about, which need not be the one that was running.
std::pair<u32, u32> subject_of(Record raw, const Sideband& record, const SampleId& id) {
  if (raw.type() == PERF_RECORD_NAMESPACES && raw.body().size() >= 8) {
    return {load<u32>(raw.body().data()), load<u32>(raw.body().data() + 4)};
  }
  if (const auto* map = std::get_if<MapRecord>(&record)) return {map->pid, map->tid};
  if (const auto* task = std::get_if<TaskRecord>(&record)) return {task->pid, task->tid};
  return {id.pid, id.tid};
}

}  // namespace

RecordPrinter::RecordPrinter(const PrintingContext& context, std::optional<TracepointText> tracepoints)
    : context_(context), tracepoints_(std::move(tracepoints)) {
  std::vector<std::string> names;
  for (const RecordedEvent& event : recording_.events().all()) names.push_back(event.name);
  for (const RecordedEvent& event : synthesized_events(recording_, options_)) names.push_back(event.name);
  size_t width = options_.event_width;
  for (const std::string& name : names) width = std::max(width, name.size());
  std::vector<EventLayout> distinct;
  for (size_t event = 0; event < context.layouts.size(); ++event) {
    append_right(event_labels_.emplace_back(), printable(names[event]) + ": ", width + 2);
    const auto known = std::find(distinct.begin(), distinct.end(), context.layouts[event]);
    cache_of_.push_back(static_cast<size_t>(known - distinct.begin()));
    if (known == distinct.end()) distinct.push_back(context.layouts[event]);
  }
  caches_.resize(distinct.size());
  if (tracepoints_) tracepoints_->set_function_resolver(kernel_function_resolver(context_.reading, reader_));
}

bool RecordPrinter::needs_order(const PrintingContext& context) {
  const auto widens = [](const EventLayout& layout) {
    return layout.fields.has(ScriptField::DataSrc) || layout.fields.has(ScriptField::Callindent);
  };
  return context.options.origin != TimeOrigin::Clock || std::ranges::any_of(context.layouts, widens) ||
         SampleReader::needs_order(context.reading.recording().events());
}

void RecordPrinter::append(Record record, u64 position, std::string& out) {
  if (options_.dump) {
    append_raw_dump(recording_.events(), record, position, out,
                    {recording_.path(), recording_.metadata().architecture, &recording_.metadata()});
  }
  if (record.type() == PERF_RECORD_SAMPLE) {
    append_samples(record, position, out);
  } else if (options_.shown_records.contains(record.type())) {
    append_side_band(record, position, out);
  }
}

bool RecordPrinter::is_chosen(SampleReader::Task& task, const ChainFrame& sampled) const {
  if (!task.label) task.label = context_.index.chooses(task);
  const Filter& filter = options_.filter;
  return *task.label != 0 &&
         ((filter.dsos.empty() && filter.symbols.empty()) || context_.index.chooses(sampled.place(task.state)));
}

void RecordPrinter::append_event(size_t event, u64 period, const TraceItem& traced, std::string& out) const {
  const FieldSet fields = context_.layouts[event].fields;
  if (fields.has(ScriptField::Period)) {
    append_digits(out, period, 10);
    out += ' ';
  }
  if (fields.has(ScriptField::Event)) out += event_labels_[event];
  if (fields.has(ScriptField::Flags)) append_trace_flags(traced, out);
}

void RecordPrinter::append_samples(Record record, u64 position, std::string& out) {
  if (!reader_.read(record, position) || !is_within(options_.load, sample_)) return;
  SampleReader::Task& task = reader_.task();
  const std::span<const ChainFrame> shown = reader_.frames_with_source();
  const ChainFrame sampled = shown.empty() ? sampled_frame(sample_) : shown[0];
  if (!is_chosen(task, sampled)) return;
  const std::string unnamed = task.state.comm == nullptr ? comm_of(task.state, task.tid) : std::string();
  const auto visit_stack = [&](auto visit) {
    if (shown.empty()) visit_recorded_chain(sample_, options_.max_stack, visit);
    for (const ChainFrame& frame : shown.first(std::min<size_t>(shown.size(), options_.max_stack))) visit(frame);
  };
  for (const GroupCounts::Gain& gain : reader_.gains()) {
    const EventLayout& layout = context_.layouts[gain.event];
    if (layout.fields.empty()) continue;
    if (layout.stack) reader_.complete_chain();
    append_start(record, layout, task.state.comm == nullptr ? unnamed : *task.state.comm, sample_, out);
    append_event(gain.event, gain.count, {}, out);
    append_data(gain.event, task.state, out);
    if (layout.fields.has(ScriptField::Ip)) append_code(gain.event, sampled, visit_stack, task.state, out);
    append_machine_state(layout.fields, task.state, out);
    out += '\n';
  }
}

void RecordPrinter::append_side_band(Record record, u64 position, std::string& out) {
  if (record.type() < kFirstToolRecord) {
    const EventTable& events = recording_.events();
    const size_t event = events.find(record).value_or(0);
    const Sideband parsed = parse_sideband(record).value_or(OtherRecord());
    SampleId id = events.sample_id(record);
    const std::optional<CpuList>& cpus = options_.load.cpus;
    if (cpus && id.cpu != kNoCpu && !std::binary_search(cpus->begin(), cpus->end(), static_cast<int>(id.cpu))) return;
    const auto [pid, tid] = subject_of(record, parsed, id);
    if (!events[event].attr.sample_id_all) id = {.pid = pid, .tid = tid, .cpu = 0};
    const auto* renaming = std::get_if<CommRecord>(&parsed);
    const auto* lifetime = std::get_if<TaskRecord>(&parsed);
    const ProcessModel& model = context_.reading.model();
    // Records of what ran before the recording have no time, and come first.
    const u64 when = events.timed() ? sorting_time(events, record) : position;
    // A new task starts with its parent's name.
    const bool as_parent = lifetime != nullptr && !lifetime->exit;
    const TaskState task =
        as_parent ? model.at(lifetime->parent_pid, lifetime->parent_tid, when) : model.at(pid, tid, when);
    append_start(record, context_.layouts[event], renaming ? std::string(renaming->name) : comm_of(task, tid), id, out);
  }
  append_record_text(record, out);
  out += '\n';
}

void RecordPrinter::append_start(Record record, const EventLayout& layout, std::string_view comm, const SampleId& id,
                                 std::string& out) {
  const FieldSet fields = layout.fields;
  if (fields.has(ScriptField::Comm)) {
    if (comm != raw_comm_) shown_comm_ = printable(raw_comm_ = comm);
    append_right(out, shown_comm_, layout.stack ? 0 : 16);
    out += ' ';
  }
  if (fields.has(ScriptField::Pid) || fields.has(ScriptField::Tid)) {
    append_digits(out, static_cast<i32>(fields.has(ScriptField::Pid) ? id.pid : id.tid), 5);
    if (fields.has(ScriptField::Pid) && fields.has(ScriptField::Tid)) {
      const size_t start = (out += '/').size();
      append_digits(out, static_cast<i32>(id.tid));
      pad_from(out, start, 5);
    }
    out += ' ';
  }
  if (fields.has(ScriptField::Cpu)) {
    if (id.cpu == kNoCpu) {
      out += "[-01";
    } else {
      append_digits(out += '[', id.cpu, 3, '0');
    }
    out += "] ";
  }
  if (fields.has(ScriptField::Misc)) append_misc_letters(record, out);
  if (fields.has(ScriptField::Tod)) {
    const ClockReference clock = recording_.metadata().clock_reference.value_or(ClockReference());
    const u64 wall_ns = clock.wall_ns + id.time_ns - clock.clock_ns;
    append_date_and_time(wall_ns / kSecondNs, out);
    append_fraction(wall_ns, out);
    out += ' ';
  }
  if (fields.has(ScriptField::Time)) append_time(id.time_ns, out);
}

void RecordPrinter::append_time(u64 time_ns, std::string& out) {
  if (time_ns != 0) time_ns += options_.to_wall_ns;
  u64& origin_ns = context_.origin_ns;
  if (options_.origin != TimeOrigin::Clock && origin_ns == 0) origin_ns = time_ns;
  const u64 shown_ns = time_ns - std::min(origin_ns, time_ns);
  if (options_.origin == TimeOrigin::PreviousLine && time_ns != 0) origin_ns = time_ns;
  append_digits(out, shown_ns / kSecondNs, 5);
  append_fraction(shown_ns, out);
  out += ": ";
}

void RecordPrinter::append_fraction(u64 time_ns, std::string& out) const {
  const bool whole = options_.nanoseconds;
  append_digits(out += '.', time_ns % kSecondNs / (whole ? 1 : 1000), whole ? 9 : 6, '0');
}

Place RecordPrinter::place_at(u64 address, const TaskState& task) const {
  return context_.places.settle(frame_at(address).place(task), task);
}

void RecordPrinter::append_data(size_t event, const TaskState& task, std::string& out) {
  const EventLayout& layout = context_.layouts[event];
  const FieldSet fields = layout.fields;
  const Attr& attr = reader_.attr();
  // In a group, the payload is the leader's alone.
  if (fields.has(ScriptField::Trace) && tracepoints_ && !sample_.raw.empty() &&
      &attr == &recording_.events()[event].attr) {
    tracepoints_->append(attr.config, sample_, out);
  }
  if (fields.has(ScriptField::Addr)) append_digits<16>(out, sample_.address, 16);
  if (layout.names_addr) context_.places.append_names(place_at(sample_.address, task), fields, out);
  if (fields.has(ScriptField::DataSrc)) {
    const size_t start = out.size();
    append_data_source(sample_.data_source, out);
    widest_source_ = std::max(widest_source_, out.size() - start);
    pad_from(out, start, widest_source_);
  }
  const bool in_parts = (attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT) != 0;
  if (fields.has(ScriptField::Weight)) append_digits(out, in_parts ? sample_.weight & 0xffffffff : sample_.weight, 16);
  if (fields.has(ScriptField::InsLat)) append_digits(out, sample_.weight >> 32 & 0xffff, 16);
}

void RecordPrinter::append_machine_state(FieldSet fields, const TaskState& task, std::string& out) const {
  const Attr& attr = reader_.attr();
  const std::string& architecture = recording_.metadata().architecture;
  if (fields.has(ScriptField::Iregs))
    append_registers(architecture, attr.sample_regs_intr, sample_.interrupt_registers, out);
  if (fields.has(ScriptField::Uregs))
    append_registers(architecture, attr.sample_regs_user, sample_.user_registers, out);
  if (fields.has(ScriptField::Brstack) || fields.has(ScriptField::Brstacksym)) append_branches(fields, task, out);
  if (fields.has(ScriptField::PhysAddr)) append_digits<16>(out, sample_.physical_address, 16);
  if (fields.has(ScriptField::DataPageSize)) append_page_size(sample_.data_page_size, out);
  if (fields.has(ScriptField::CodePageSize)) append_page_size(sample_.code_page_size, out);
}

void RecordPrinter::append_branches(FieldSet fields, const TaskState& task, std::string& out) const {
  const bool numeric = fields.has(ScriptField::Brstack);
  const auto append_end = [&](u64 address) {
    if (numeric) {
      append_digits<16>(out += "0x", address);
    } else {
      context_.places.append_symbol(place_at(address, task), true, out);
    }
    if (fields.has(ScriptField::Dso)) context_.places.append_binary(place_at(address, task), out);
  };
  visit_branches(sample_, [&](const SampledBranch& branch) {
    if (numeric) out += ' ';
    append_end(branch.from);
    out += '/';
    append_end(branch.to);
    append_branch_flags(branch.flags, out);
  });
}

}  // namespace prof
