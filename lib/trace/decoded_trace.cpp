#include "trace/decoded_trace.h"

#include <numeric>
#include <unordered_map>

#include "pt/call_stack.h"
#include "samples/reading_context.h"
#include "trace/trace_errors.h"

namespace prof {
namespace {

class ItemMaker {
 public:
  ItemMaker(const ItraceOptions& options, const TraceItemVisitor& visit) : options_(options), visit_(visit) {}

  bool add(const TraceRun& run) {
    const TraceMark& mark = run.mark;
    if (thread_ == nullptr || base_.tid != mark.task.tid) thread_ = &threads_[mark.task.tid];
    base_ = {
        .cpu = run.cpu, .pid = mark.task.pid, .tid = mark.task.tid, .time_ns = mark.time_ns, .moment = mark.moment};
    add_mark(mark);
    u64 address = mark.address;
    u64 due = 0;
    for (const TraceStep& step : run.steps) {
      if (!wanted_) break;
      if (thread_->instructions + step.block->count < due) {
        thread_->instructions += step.block->count;
      } else {
        run_block(*step.block, address);
        due = next_sample();
      }
      const u32 depth = thread_->stack.depth();
      thread_->stack.take(step, address);
      const bool branches = step.branches();
      if (branches && wants(step.block->last.kind)) emit(branch_of(step, address), depth);
      address = branches ? step.to : address + step.block->size;
      thread_->last_address = address - step.block->last.size;
    }
    return wanted_;
  }

 private:
  struct Thread {
    CallStack stack;
    u64 instructions = 0;
    u64 sampled = 0;       // `instructions` at the last sample
    u64 interval = 0;      // of time, in which that was
    u64 last_address = 0;  // after a block that fell through
  };

  void add_mark(const TraceMark& mark) {
    using Type = TraceMark::Type;
    if (mark.type == Type::Left) run_block(*mark.step.block, mark.address);
    const u32 depth = thread_->stack.depth();
    const bool begins = mark.type == Type::Running && !thread_->stack.is_running();
    thread_->stack.take(mark);
    TraceItem item = mark.type == Type::Left ? branch_of(mark.step, mark.address) : base_;
    if (mark.type == Type::Error) {
      item.type = TraceItem::Type::Error;
      item.error = mark.error;
      item.from = mark.address;
      if (options_.errors) emit(item, depth);
    } else if (mark.type == Type::Ptwrite) {
      item.type = TraceItem::Type::Ptwrite;
      item.from = thread_->stack.is_running() ? thread_->last_address : mark.address;
      item.payload = mark.value;
      item.payload_size = mark.value_size;
      if (options_.ptwrites) emit(item, depth);
    } else if (mark.type == Type::Diverted) {
      item.kind = BranchKind::Asynchronous;
      item.from = mark.value;
      item.to = mark.address;
      if (wants(item.kind)) emit(item, depth);
    } else if (begins || mark.type == Type::Left || mark.type == Type::Stopped) {
      item.trace_begins = begins;
      item.trace_ends = !begins;
      if (begins) item.to = mark.address;
      if (mark.type == Type::Stopped) {
        item.kind = BranchKind::Asynchronous;
        item.from = mark.address;
      }
      if (options_.branches || options_.calls || options_.returns) emit(item, depth);
    }
  }

  bool wants(BranchKind kind) const {
    if (options_.branches) return true;
    if (kind == BranchKind::Conditional || kind == BranchKind::Jump) return false;
    const bool returns =
        kind == BranchKind::Return || kind == BranchKind::Sysret || kind == BranchKind::InterruptReturn;
    return returns ? options_.returns : options_.calls;
  }

  TraceItem branch_of(const TraceStep& step, u64 address) const {
    TraceItem item = base_;
    item.kind = step.block->last.kind;
    item.from = address + step.block->last_offset();
    item.to = step.to;
    return item;
  }

  // The count of instructions at which one is due, if no time passes.
  u64 next_sample() const {
    const bool counts = options_.samples && options_.unit == ItraceOptions::Unit::Instructions;
    return counts ? thread_->sampled + options_.period : ~u64{0};
  }

  // A period of time samples the first instruction that is known to be in each.
  void run_block(const CodeBlock& block, u64 address) {
    Thread& thread = *thread_;
    const u64 start = thread.instructions;
    const auto sample = [&](u64 index) {
      TraceItem item = base_;
      item.type = TraceItem::Type::Sample;
      item.from = std::accumulate(block.sizes.data(), block.sizes.data() + index, address);
      thread.instructions = start + index + 1;
      item.period = thread.instructions - std::exchange(thread.sampled, thread.instructions);
      emit(item, thread.stack.depth());
    };
    if (options_.samples && options_.unit == ItraceOptions::Unit::Instructions) {
      while (start + block.count - thread.sampled >= options_.period)
        sample(thread.sampled + options_.period - start - 1);
    } else if (options_.samples && base_.time_ns - thread.interval >= options_.period) {
      thread.interval = base_.time_ns - base_.time_ns % options_.period;
      sample(0);
    }
    thread.instructions = start + block.count;
  }

  void emit(TraceItem item, u32 depth_before) {
    item.instructions = thread_->instructions;
    item.stack = thread_->stack.calls();
    item.depth_before = depth_before;
    wanted_ = wanted_ && visit_(item);
  }

  const ItraceOptions& options_;
  const TraceItemVisitor& visit_;
  std::unordered_map<u32, Thread> threads_;
  Thread* thread_ = nullptr;
  TraceItem base_;
  bool wanted_ = true;
};

}  // namespace

Result<std::vector<Notice>> decode_trace(const ReadingContext& context, const ItraceOptions& options,
                                         const TraceItemVisitor& visit) {
  const auto runs = PROF_TRY(TraceRuns::open(context.recording(), context.model(), context.symbolizer()));
  return decode_trace(context, *runs, options, true, visit);
}

Result<std::vector<Notice>> decode_trace(const ReadingContext& context, TraceRuns& runs, const ItraceOptions& options,
                                         bool every_time, const TraceItemVisitor& visit,
                                         const std::function<void(const TraceRun&)>& count) {
  TraceErrors errors;
  ItemMaker maker(options, visit);
  PROF_TRY(runs.read(every_time, [&](const TraceRun& run) {
    errors.add(run.mark);
    if (count) count(run);
    return !visit || maker.add(run);
  }));
  std::vector<Notice> notices = errors.summarize(context, runs);
  if (options.samples && options.unit == ItraceOptions::Unit::Nanoseconds && !runs.has_times()) {
    notices.push_back({"the trace has no times to sample by", "give the period in instructions: --itrace=i1000i"});
  }
  return notices;
}

}  // namespace prof
