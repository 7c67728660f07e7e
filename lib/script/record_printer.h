// Turns one record at a time into the lines that `script` prints for it.
#pragma once

#include "samples/traced_items.h"
#include "samples/tracepoint_counter.h"
#include "script/frame_table.h"
#include "script/place_text.h"
#include "script/trace_lines.h"

namespace prof {

// What all printers share, and none changes unless it is the only one.
struct PrintingContext {
  const ReadingContext& reading;
  const ScriptOptions& options;
  std::span<const EventLayout> layouts;
  const SampleIndex& index;
  const PlaceText& places;
  u64& origin_ns;  // of relative times
};

// One for each thread.
class RecordPrinter {
 public:
  // Without `tracepoints`, their payloads are left out.
  RecordPrinter(const PrintingContext& context, std::optional<TracepointText> tracepoints);
  RecordPrinter(const RecordPrinter&) = delete;
  RecordPrinter& operator=(const RecordPrinter&) = delete;

  // Whether a record's text depends on those before it, so that one printer must be given them all.
  static bool needs_order(const PrintingContext& context);

  void append(Record record, u64 position, std::string& out);
  void append(const TraceLine& line, std::string& out);

 private:
  bool is_chosen(SampleReader::Task& task, const ChainFrame& sampled) const;
  void append_samples(Record record, u64 position, std::string& out);
  void append_side_band(Record record, u64 position, std::string& out);
  void append_start(Record record, const EventLayout& layout, std::string_view comm, const SampleId& id,
                    std::string& out);
  void append_event(size_t event, u64 period, const TraceItem& traced, std::string& out) const;
  void append_time(u64 time_ns, std::string& out);
  void append_fraction(u64 time_ns, std::string& out) const;
  Place place_at(u64 address, const TaskState& task) const;
  void append_data(size_t event, const TaskState& task, std::string& out);
  // `visit_stack(visit)` passes each frame of the stack to `visit`.
  template <typename VisitStack>
  void append_code(size_t event, const ChainFrame& sampled, VisitStack visit_stack, const TaskState& task,
                   std::string& out);
  void append_machine_state(FieldSet fields, const TaskState& task, std::string& out) const;
  void append_branches(FieldSet fields, const TaskState& task, std::string& out) const;
  void append_branch(const TraceLine& line, size_t event, const TaskState& task, std::string& out);
  void append_call_indent(const TraceLine& line, FieldSet fields, const TaskState& task, std::string& out);

  const PrintingContext& context_;
  const ScriptOptions& options_ = context_.options;
  const Recording& recording_ = context_.reading.recording();
  std::optional<TracepointText> tracepoints_;
  SampleReader reader_{context_.reading.source(options_.load.own_frames)};
  const Sample& sample_ = reader_.sample();

  std::vector<std::string> event_labels_;
  std::vector<size_t> cache_of_;  // by event: those that are laid out alike share one
  std::vector<FrameTexts> caches_;
  FrameTexts branch_ends_;
  std::string raw_comm_;
  std::string shown_comm_;
  size_t widest_source_ = 0;
  size_t indent_width_ = 0;
};

template <typename VisitStack>
void RecordPrinter::append_code(size_t event, const ChainFrame& sampled, VisitStack visit_stack, const TaskState& task,
                                std::string& out) {
  const EventLayout& layout = context_.layouts[event];
  FrameTexts& cache = caches_[cache_of_[event]];
  const PlaceText& places = context_.places;
  if (!layout.stack) {
    out += cache.get(sampled, task, [&](Place place) {
      return places.sampled_address(sampled, places.settle(place, task), layout.fields);
    });
    return;
  }
  out += '\n';
  visit_stack([&](ChainFrame frame) {
    out += cache.get(frame, task,
                     [&](Place place) { return places.stack_lines(frame, places.settle(place, task), layout); });
  });
}

}  // namespace prof
