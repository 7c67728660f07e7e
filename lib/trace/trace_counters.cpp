#include "pt/call_stack.h"
#include "pt/trace_runs.h"
#include "samples/traced_items.h"
#include "trace/trace_profile.h"

namespace prof {
namespace {

// Recursion from two places doubles the number of stacks with each level. Past the first limit, a function's calls
// from new places go with its first place. Past the second, new stacks lose their callers.
constexpr size_t kMostExactNodes = size_t{1} << 17;
constexpr size_t kMostNodes = size_t{1} << 21;

Profile::Event traced_event(std::string name, const Attr& traced, bool has_stacks, u64 period) {
  Attr attr{};
  attr.type = PERF_TYPE_HARDWARE;
  attr.config = name == "branches" ? PERF_COUNT_HW_BRANCH_INSTRUCTIONS : PERF_COUNT_HW_INSTRUCTIONS;
  attr.sample_period = period;
  attr.sample_type = has_stacks ? PERF_SAMPLE_CALLCHAIN : PERF_SAMPLE_IP;
  attr.exclude_user = traced.exclude_user;
  attr.exclude_kernel = traced.exclude_kernel;
  return {.name = std::move(name) + (traced.exclude_kernel ? ":u" : ""), .attr = attr, .traced = true};
}

}  // namespace

// A block costs one probe of a small cache, and so does a call.
class TraceProfile::ExactCounter {
 public:
  ExactCounter(TraceProfile& out, const Pass& pass)
      : out_(out), options_(pass.options), reader_(pass.source, &pass.tables) {}

  void add(const TraceRun& run) {
    const TraceMark& mark = run.mark;
    CallStack& stack = stacks_[mark.task.tid];
    const bool chosen = is_within(options_, {.time_ns = mark.time_ns, .cpu = run.cpu});
    if (mark.type == TraceMark::Type::Error || mark.type == TraceMark::Type::Unfollowed) {
      stack.take(mark);
      return;
    }
    const u32 thread = reader_.thread(reader_.task_at(mark.task.pid, mark.task.tid, mark.moment));
    const auto [found, added] =
        context_ids_.try_emplace({thread, options_.keep_cpu ? run.cpu : kNoCpu}, contexts_.size());
    if (added) contexts_.push_back(found->first);
    const u64 context = u64{found->second} << 32;

    u64 instructions = 0;
    if (mark.type == TraceMark::Type::Left) {
      instructions += mark.step.block->count;
      if (chosen) ++slot(context | node_of(stack), mark.step.block).runs;
    }
    if (stack.take(mark) && chosen) ++slot(context | node_of(stack), mark.step.target).calls;
    u64 address = mark.address;
    u64 where = chosen ? context | node_of(stack) : 0;
    bool entered = false;
    for (const TraceStep& step : run.steps) {
      const CodeBlock& block = *step.block;
      instructions += block.count;
      if (chosen) {
        Slot& counts = slot(where, &block);
        ++counts.runs;
        counts.calls += entered ? 1 : 0;
      }
      entered = stack.take(step, address);
      if (chosen && block.last.kind != BranchKind::Conditional) where = context | node_of(stack);
      address = step.to != 0 ? step.to : address + block.size;
    }
    if (entered && chosen) ++slot(where, run.steps.back().target).calls;
    out_.profile_.traced_samples += instructions;
  }

  void finish() {
    for (Slot& cached : slots_) flush(cached);
    absl::flat_hash_map<const CodeBlock*, u32> code_ids;
    for (const auto& [key, weight] : counts_) {
      const CodeBlock& block = *key.second;
      const auto [code, added] = code_ids.try_emplace(&block, out_.code_.size());
      if (added) {
        std::vector<LocationId>& locations = out_.code_.emplace_back();
        Place place = block.place;
        for (const u8 size : block.sizes) {
          locations.push_back(out_.tables_.location(place));
          place.offset += size;
        }
      }
      const auto [thread, cpu] = contexts_[key.first >> 32];
      out_.tallies_.push_back({0, thread, cpu, static_cast<u32>(key.first), code->second, weight});
    }
  }

 private:
  struct Slot {
    u64 where = 0;  // the context, then the node
    const CodeBlock* block = nullptr;
    u64 runs = 0;
    u64 calls = 0;
  };
  struct Edge {
    u64 from = ~u64{0};  // the parent, then the site's image
    u64 offset = 0;
    u32 node = 0;
  };
  static constexpr int kSlotBits = 14;
  // Not a good hash, on purpose: what runs together has near numbers and addresses, and so shares cache lines.
  static size_t slot_index(u64 group, u64 node, u64 code) {
    return (group * 2731 + node * 13 + code) % (size_t{1} << kSlotBits);
  }

  Slot& slot(u64 where, const CodeBlock* block) {
    Slot& found = slots_[slot_index(where >> 32, where, reinterpret_cast<uintptr_t>(block) / sizeof *block)];
    if (found.where != where || found.block != block) [[unlikely]] {
      flush(found);
      found = {where, block};
    }
    return found;
  }

  void flush(const Slot& cached) {
    if (cached.block != nullptr) counts_[{cached.where, cached.block}] += {cached.runs, cached.runs, cached.calls};
  }

  u32 node_of(CallStack& stack) {
    const std::span<CallStack::Site> sites = stack.sites();
    if (sites.empty()) return 0;
    return sites.back().label != CallStack::kNoLabel ? sites.back().label : label(sites);
  }

  u32 label(std::span<CallStack::Site> sites) {
    size_t known = sites.size() - 1;
    while (known > 0 && sites[known - 1].label == CallStack::kNoLabel) --known;
    u32 node = known == 0 ? 0 : sites[known - 1].label;
    for (CallStack::Site& site : sites.subspan(known)) {
      const u64 from = u64{node} << 32 | site.place.image;
      Edge& edge = edges_[slot_index(site.place.image, node, site.place.offset)];
      if (edge.from != from || edge.offset != site.place.offset) edge = {from, site.place.offset, child(node, site)};
      node = site.label = edge.node;
    }
    return node;
  }

  u32 child(u32 parent, const CallStack::Site& site) {
    std::vector<Node>& nodes = out_.nodes_;
    const std::tuple key(parent, site.place.image, site.place.offset);
    if (const auto found = children_.find(key); found != children_.end()) return found->second;
    if (nodes.size() >= kMostExactNodes && site.function != 0) {
      if (const auto found = by_function_.find({parent, site.function}); found != by_function_.end()) {
        return found->second;
      }
    }
    if (nodes.size() >= kMostNodes && parent != 0) return child(0, site);
    const auto node = static_cast<u32>(nodes.size());
    nodes.push_back({parent, out_.tables_.location(site.place)});
    by_function_.try_emplace({parent, site.function}, node);
    return children_[key] = node;
  }

  TraceProfile& out_;
  const LoadOptions& options_;
  SampleReader reader_;
  absl::flat_hash_map<u32, CallStack> stacks_;
  absl::flat_hash_map<std::pair<u32, u32>, u32> context_ids_;
  std::vector<std::pair<u32, u32>> contexts_;  // thread and CPU
  std::vector<Slot> slots_{size_t{1} << kSlotBits};
  std::vector<Edge> edges_{size_t{1} << kSlotBits};
  absl::flat_hash_map<std::pair<u64, const CodeBlock*>, Weight> counts_;
  absl::flat_hash_map<std::tuple<u32, ImageId, u64>, u32> children_;
  absl::flat_hash_map<std::pair<u32, u64>, u32> by_function_;
};

// As in perf, a branch counts where it came from.
class TraceProfile::ItemCounter {
 public:
  ItemCounter(TraceProfile& out, const Pass& pass)
      : out_(out), options_(pass.options), reader_(pass.source, &pass.tables) {}

  void add(const TraceItem& item) {
    const bool is_sample = item.type == TraceItem::Type::Sample;
    if (!is_sample && item.type != TraceItem::Type::Branch) return;
    ++out_.profile_.traced_samples;
    if (!is_within(options_, {.time_ns = item.time_ns, .cpu = item.cpu})) return;
    SampleReader::Task& task = reader_.task_of(item);
    const u32 thread = reader_.thread(task);
    const auto location_of = [&](u64 address) { return reader_.location(traced_frame(address), task.state); };
    u32 node = 0;
    for (const OpenCall& call : item.stack.last(is_sample ? std::min(item.stack.size(), out_.most_frames_) : 0)) {
      const auto [child, added] = children_.try_emplace({node, location_of(call.from)}, out_.nodes_.size());
      if (added) out_.nodes_.push_back({node, child->first.second});
      node = child->second;
    }
    const u32 event = is_sample ? 0 : static_cast<u32>(out_.events_.size() - 1);
    const LocationId location = location_of(item.trace_begins ? item.to : item.from);
    const u32 cpu = options_.keep_cpu ? item.cpu : kNoCpu;
    const auto [tally, added] = ids_.try_emplace({event, thread, cpu, node, location}, out_.tallies_.size());
    if (added) {
      out_.tallies_.push_back({event, thread, cpu, node, static_cast<u32>(out_.code_.size())});
      out_.code_.push_back({location});
    }
    out_.tallies_[tally->second].weight += {1, is_sample ? item.period : 1};
  }

 private:
  TraceProfile& out_;
  const LoadOptions& options_;
  SampleReader reader_;
  absl::flat_hash_map<std::pair<u32, LocationId>, u32> children_;
  absl::flat_hash_map<std::tuple<u32, u32, u32, u32, LocationId>, size_t> ids_;
};

Result<std::unique_ptr<TraceProfile>> TraceProfile::count(Scan& scan, const ItraceOptions& items,
                                                          const TraceItemVisitor& visit) {
  const ReadingContext& context = scan.context();
  const LoadOptions& options = scan.options();
  const Recording& recording = context.recording();
  const auto runs = PROF_TRY(TraceRuns::open(recording, context.model(), context.symbolizer()));
  const TraceSetting& setting = runs->setting();
  if (!options.times.empty() && !runs->has_times()) {
    return fail(fmt::format("the trace in {} has no times", recording.path()), "record with the tsc term");
  }
  if ((options.cpus || options.keep_cpu) && !setting.info.per_cpu) {
    return fail(fmt::format("the trace in {} does not say on which CPU it ran", recording.path()),
                "record without --per-thread");
  }
  std::unique_ptr<TraceProfile> out(new TraceProfile(scan));
  out->keep_addresses_ = options.keep_addresses;
  if (const std::optional<ItraceOptions>& itrace = options.itrace) {
    if (itrace->chain_size != 0) out->most_frames_ = itrace->chain_size;
    if (itrace->samples) out->events_.push_back(traced_event("instructions", setting.attr, true, itrace->period));
    if (itrace->branches || itrace->calls || itrace->returns) {
      out->events_.push_back(traced_event("branches", setting.attr, false, 1));
    }
    if (out->events_.empty()) return fail_usage("--itrace asks for nothing to count", "give it i, b, c or r");
    ItemCounter counter(*out, scan.pass());
    const bool every_time =
        !options.times.empty() || (itrace->samples && itrace->unit == ItraceOptions::Unit::Nanoseconds);
    scan.profile.trace_errors = PROF_TRY(decode_trace(context, *runs, *itrace, every_time, [&](const TraceItem& item) {
      counter.add(item);
      return true;
    }));
  } else {
    out->events_.push_back(traced_event("instructions", setting.attr, true, 1));
    out->events_[0].exact = true;
    ExactCounter counter(*out, scan.pass());
    const auto count_run = [&](const TraceRun& run) { counter.add(run); };
    scan.profile.trace_errors =
        PROF_TRY(decode_trace(context, *runs, items, visit || !options.times.empty(), visit, count_run));
    counter.finish();
    if (!visit && out->nodes_.size() >= kMostExactNodes) {
      scan.profile.notices.push_back(
          {"the trace has too many distinct stacks to tell a caller's call sites apart: callers' lines and inlined "
           "frames are approximate, but functions and counts are exact"});
    }
  }
  std::set<std::string> cgroups;
  for (const RecordedEvent& event : recording.events().all()) {
    if (event.attr.type == setting.info.pmu_type) cgroups.insert(event.cgroup);
  }
  if (cgroups.size() == 1) {
    out->cgroup_ = out->tables_.cgroup(*cgroups.begin());
    for (Profile::Event& event : out->events_) event.cgroup = *cgroups.begin();
  }
  return out;
}

}  // namespace prof
