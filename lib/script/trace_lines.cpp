#include "script/trace_lines.h"

#include "samples/traced_items.h"
#include "script/trace_text.h"

namespace prof {
namespace {

constexpr size_t kLinesPerRun = 4096;
constexpr size_t kRunsAhead = 8;

}  // namespace

bool is_printed(const ScriptOptions& options, const TraceItem& item) {
  const ItraceOptions& asked = *options.itrace;
  if (!is_within(options.load, id_of(item))) return false;
  // Where tracing ends counts as a call, and where it begins as a return.
  if (item.trace_begins) return asked.branches || asked.returns;
  return !item.trace_ends || asked.branches || asked.calls || is_return(item);
}

TraceLine::TraceLine(const TraceItem& visited, const ScriptOptions& options)
    : item(visited), depth(static_cast<u32>(traced_depth(visited))) {
  item.stack = {};
  if (item.type != TraceItem::Type::Sample && item.type != TraceItem::Type::Ptwrite) return;
  const size_t frames = std::min(options.itrace->chain_size, options.max_stack);
  for (size_t level = depth; level > 0 && callers.size() + 1 < frames; --level) {
    callers.push_back(visited.stack[level - 1].return_address);
  }
}

TraceFeed::TraceFeed(const ReadingContext& context, const ScriptOptions& options) {
  for (size_t run = 0; run < kRunsAhead; ++run) emptied_.push({});
  decoder_ = std::thread([this, &context, &options] {
    try {
      decode(context, options);
    } catch (const std::bad_alloc&) {
      status_ = fail("out of memory while decoding the trace");
    }
    filled_.close();
  });
}

TraceFeed::~TraceFeed() { (void)finish(); }

void TraceFeed::decode(const ReadingContext& context, const ScriptOptions& options) {
  std::optional<std::vector<TraceLine>> run(std::in_place);
  const auto decoded = decode_trace(context, *options.itrace, [&](const TraceItem& item) {
    if (!is_printed(options, item)) return true;
    run->emplace_back(item, options);
    if (run->size() < kLinesPerRun) return true;
    filled_.push(std::move(*run));
    run = emptied_.pop();
    return run.has_value();
  });
  if (run && !run->empty()) filled_.push(std::move(*run));
  if (!decoded) status_ = fail(decoded.error());
}

TraceLine* TraceFeed::next_before(u64 time_ns) {
  if (taken_ == current_.size()) {
    std::optional<std::vector<TraceLine>> run = filled_.pop();
    if (!run) return nullptr;
    current_.clear();
    emptied_.push(std::exchange(current_, std::move(*run)));
    taken_ = 0;
  }
  return current_[taken_].item.time_ns < time_ns ? &current_[taken_++] : nullptr;
}

Status TraceFeed::finish() {
  emptied_.close();
  if (decoder_.joinable()) decoder_.join();
  return status_;
}

}  // namespace prof
