#include "script/script.h"

#include <future>
#include <list>
#include <mutex>

#include "pt/recorded_packets.h"
#include "records/round_sorter.h"
#include "script/record_printer.h"
#include "script/trace_text.h"
#include "views/ordered_output.h"

namespace prof {
namespace {

// Records are printed a window at a time, and a thread takes a part of it at a time.
constexpr size_t kWindowBytes = 4 << 20;
constexpr size_t kPartBytes = 32 << 10;
constexpr size_t kWindowLines = 32 << 10;
constexpr size_t kLineBytes = 64;  // what a line of a trace counts for in a part

// A copy of a batch, which lives until its last record is printed.
struct HeldBatch {
  Buffer records;
  u64 position = 0;
  size_t unprinted = 0;
};

// A record, or else a line of the trace.
struct HeldRecord {
  Record record;
  std::list<HeldBatch>::iterator batch;
  const TraceLine* line = nullptr;
};

class TimeOrderedWriter {
 public:
  TimeOrderedWriter(const PrintingContext& context, bool decodes_payloads, Sink& out)
      : context_(context), decodes_payloads_(decodes_payloads), out_(out) {
    if (!context.options.itrace) return;
    trace_.emplace(context.reading, context.options);
    lines_.reserve(kWindowLines);
  }

  void add(const Batch& batch) {
    if (spare_.empty()) spare_.emplace_back();
    const auto held = spare_.begin();
    held_.splice(held_.end(), spare_, held);
    held->records.assign(batch.records.begin(), batch.records.end());
    held->position = batch.position;
    const EventTable& events = context_.reading.recording().events();
    for (const Record record : Records(held->records)) {
      if (!is_printed(context_.options, record)) continue;
      ++held->unprinted;
      sorter_.add(sorts_ ? sorting_time(events, record) : 0, {record, held});
    }
    if (held->unprinted == 0) spare_.splice(spare_.end(), held_, held);
    sorter_.finish_round(context_.index.horizon_after(batch.position), window_);
    unprinted_bytes_ += batch.records.size();
    if (unprinted_bytes_ >= kWindowBytes) print_window();
  }

  // Whether the sink had failed when the last window was finished.
  bool stopped() const { return stopped_; }

  Status finish() {
    sorter_.finish(window_);
    print_window();
    finish_printing();
    if (!trace_) return {};
    add_lines_before(~u64{0});
    print_merged();
    return trace_->finish();
  }

 private:
  void print_window() {
    if (trace_) {
      for (const HeldRecord& held : std::exchange(window_, {})) {
        add_lines_before(sorting_time(context_.reading.recording().events(), held.record));
        window_.push_back(held);
      }
    }
    print_merged();
    unprinted_bytes_ = 0;
  }

  void add_lines_before(u64 time_ns) {
    while (TraceLine* line = out_.failed() ? nullptr : trace_->next_before(time_ns)) {
      window_.push_back({.line = &lines_.emplace_back(std::move(*line))});
      if (lines_.size() == kWindowLines) print_merged();
    }
  }

  void print(const HeldRecord& held, RecordPrinter& printer, TextPart& part) const {
    if (held.line != nullptr) return printer.append(*held.line, part.text);
    const u64 position = Batch{held.batch->records, held.batch->position}.position_of(held.record);
    printer.append(held.record, position, part.text);
    if (dumps_packets_ && held.record.type() == kRecordAuxtrace) {
      append_packet_dump(context_.reading.recording(), position, part);
    }
  }

  // The next window is read and sorted meanwhile, unless there is a trace: its lines are held for one window only.
  void print_merged() {
    finish_printing();
    printing_.swap(window_);
    printed_ = std::async(trace_ ? std::launch::deferred : std::launch::async | std::launch::deferred,
                          [this] { print_in_parts(); });
    if (!trace_) return;
    finish_printing();
    lines_.clear();
  }

  void finish_printing() {
    if (printed_.valid()) printed_.get();
    for (const HeldRecord& printed : printing_) {
      if (!printed.line && --printed.batch->unprinted == 0) spare_.splice(spare_.end(), held_, printed.batch);
    }
    printing_.clear();
    stopped_ = out_.failed();
  }

  void print_in_parts() {
    std::vector<size_t> starts = {0};
    size_t bytes = 0;
    for (size_t index = 0; parallel_ && index + 1 < printing_.size(); ++index) {
      if ((bytes += printing_[index].line ? kLineBytes : printing_[index].record.size()) < kPartBytes) continue;
      starts.push_back(index + 1);
      bytes = 0;
    }
    starts.push_back(printing_.size());
    write_in_order(out_, starts.size() - 1, [&](size_t index, TextPart& part) {
      std::unique_ptr<RecordPrinter> printer = take_printer();
      for (size_t at = starts[index]; at < starts[index + 1] && part.pace(); ++at) {
        print(printing_[at], *printer, part);
      }
      const std::lock_guard lock(mutex_);
      idle_.push_back(std::move(printer));
    });
  }

  std::unique_ptr<RecordPrinter> take_printer() {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<RecordPrinter> printer = std::move(idle_.back());
      idle_.pop_back();
      return printer;
    }
    std::optional<TracepointText> tracepoints;
    if (decodes_payloads_) {
      Result<TracepointText> parsed = TracepointText::parse(context_.reading.recording().metadata().tracing_data);
      if (parsed) tracepoints.emplace(std::move(*parsed));
    }
    return std::make_unique<RecordPrinter>(context_, std::move(tracepoints));
  }

  const PrintingContext& context_;
  const bool decodes_payloads_;
  Sink& out_;
  // The ends of rounds have no times, so as in perf they are shown among the records in the file's order.
  const bool sorts_ = !context_.options.shown_records.contains(kRecordFinishedRound);
  const bool parallel_ = !RecordPrinter::needs_order(context_);
  const bool dumps_packets_ = context_.options.dump && has_intel_pt(context_.reading.recording());

  std::list<HeldBatch> held_;
  std::list<HeldBatch> spare_;
  RoundSorter<HeldRecord> sorter_;
  std::vector<HeldRecord> window_;
  std::vector<HeldRecord> printing_;
  bool stopped_ = false;
  size_t unprinted_bytes_ = 0;
  std::optional<TraceFeed> trace_;
  std::vector<TraceLine> lines_;  // those in the window; it never grows past what is reserved

  std::mutex mutex_;
  std::vector<std::unique_ptr<RecordPrinter>> idle_;
  std::future<void> printed_;  // last, as its destructor waits for the thread that uses the rest
};

}  // namespace

Result<Script> Script::prepare(const Recording& recording, ScriptOptions options) {
  Script script;
  script.layouts_ = PROF_TRY(lay_out_events(recording, options));
  SymbolOptions& symbols = options.load.symbols;
  symbols.lines = script.prints(ScriptField::Srcline);
  symbols.inlines = std::ranges::any_of(script.layouts_, &EventLayout::inlines) || symbols.lines;
  options.load.keep_callers = std::ranges::any_of(script.layouts_, &EventLayout::stack);
  script.options_ = std::move(options);
  script.context_ = std::make_unique<ReadingContext>(recording, script.options_.load.symbols);
  script.index_ = PROF_TRY(SampleIndex::build(*script.context_, script.options_, script.layouts_));
  return script;
}

bool Script::prints(ScriptField field) const {
  return std::ranges::any_of(layouts_, [&](const EventLayout& layout) { return layout.fields.has(field); });
}

Status Script::write(Sink& out, u64& origin_ns) const {
  const PlaceText places(index_, context_->model().images(), options_);
  const PrintingContext printing{*context_, options_, layouts_, index_, places, origin_ns};
  TimeOrderedWriter writer(printing, prints(ScriptField::Trace), out);
  PROF_TRY(context_->recording().read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    writer.add(batch);
    return !writer.stopped();
  }));
  return writer.stopped() ? Status() : writer.finish();
}

std::vector<Notice> Script::notices() const {
  const Recording& recording = context_->recording();
  std::vector<Notice> notices = index_.notices();
  if (prints(ScriptField::Trace)) {
    if (const auto parsed = TracepointText::parse(recording.metadata().tracing_data); !parsed) {
      notices.push_back({"tracepoint payloads are left out: " + parsed.error().message, parsed.error().remedy});
    }
  }
  return notices;
}

}  // namespace prof
