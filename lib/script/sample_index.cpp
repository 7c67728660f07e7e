#include "script/sample_index.h"

#include <absl/container/flat_hash_set.h>

#include "load/warnings.h"
#include "samples/sample_counter.h"
#include "script/printed_frames.h"
#include "script/trace_lines.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

constexpr size_t kMostGatherers = 8;
constexpr u64 kNever = ~u64{0};

// Whether read_chain() has made `frames` of the chain without leaving out or replacing any address, as it seldom does.
bool is_as_recorded(const Sample& sample, std::span<const ChainFrame> frames) {
  const Words chain = sample.chain;
  if (chain.size() < 2 || space_of_marker(chain[0]) != frames[0].space || chain[1] != frames[0].address) return false;
  size_t addresses = 0;
  for (size_t at = 0; at < chain.size(); ++at) addresses += is_context_marker(chain[at]) ? 0U : 1U;
  return is_context_marker(chain[0]) && addresses == frames.size();
}

}  // namespace

u64 sorting_time(const EventTable& events, Record record) {
  if (record.type() >= kFirstToolRecord) return 0;
  const u64 time_ns = events.sample_id(record).time_ns;
  return time_ns == kNever ? 0 : time_ns;
}

bool is_printed(const ScriptOptions& options, Record record) {
  return record.type() == PERF_RECORD_SAMPLE || options.dump || options.shown_records.contains(record.type());
}

// Besides counting, it locates the addresses that are printed although they are in no stack.
class SampleIndex::Gatherer : public SampleCounter {
 public:
  Gatherer(const Pass& pass, const ScriptOptions& options, std::span<const EventLayout> layouts)
      : SampleCounter(pass), options_(options), layouts_(layouts) {}

  void add_item(const TraceItem& item) {
    if (!is_printed(options_, item) || item.type == TraceItem::Type::Error) return;
    ++samples;
    SampleReader::Task& task = reader_.task_of(item);
    const LocationId own = reader_.location(traced_frame(item.from), task.state);
    if (filtered_) traced.emplace(reader_.thread(task), own);
    if (item.type == TraceItem::Type::Branch) {
      reader_.location(traced_frame(item.to), task.state);
      return;
    }
    for (const u64 caller : TraceLine(item, options_).callers) reader_.location(traced_frame(caller, true), task.state);
  }

  std::vector<Horizon> batches;
  absl::flat_hash_set<std::pair<u32, LocationId>> traced;  // by whom and where, for a filter to judge
  u64 samples = 0;

 private:
  void locate(const ChainFrame& frame) { reader_.location(frame, reader_.task().state); }

  void see_time(u64 time_ns) {
    if (time_ns != 0) earliest_ns_ = std::min(earliest_ns_, time_ns);
  }

  void weigh(Record record) override {
    ++samples;
    see_time(sample_.time_ns);
    for (const GroupCounts::Gain& gain : reader_.gains()) {
      const EventLayout& layout = layouts_[gain.event];
      if (layout.names_addr) locate(frame_at(sample_.address));
      if (!layout.fields.has(ScriptField::Brstacksym)) continue;
      visit_branches(sample_, [&](const SampledBranch& branch) {
        locate(frame_at(branch.from));
        locate(frame_at(branch.to));
      });
    }
    SampleCounter::weigh(record);
  }

  void see_new_chain(std::span<const ChainFrame> frames) override {
    if (is_as_recorded(sample_, frames) || !reader_.frames_with_source().empty()) return;
    visit_recorded_chain(sample_, options_.max_stack, [this](const ChainFrame& frame) { locate(frame); });
  }

  void add_other(Record record) override {
    if (is_printed(options_, record)) see_time(sorting_time(pass_.source.events, record));
  }

  void end_batch(const Batch& batch) override {
    // The dump has the samples that were not chosen too.
    for (const Record record : Records(options_.dump ? batch.records : Bytes())) add_other(record);
    batches.emplace_back(batch.position, std::exchange(earliest_ns_, kNever));
    SampleCounter::end_batch(batch);
  }

  const ScriptOptions& options_;
  const bool filtered_ = options_.filter != Filter();
  std::span<const EventLayout> layouts_;
  u64 earliest_ns_ = kNever;
};

Result<SampleIndex> SampleIndex::build(ReadingContext& context, const ScriptOptions& options,
                                       std::span<const EventLayout> layouts) {
  SampleIndex index;
  Scan scan(context, options.load);
  std::unique_ptr<TraceProfile> trace;
  PROF_TRY(scan.run([&]() -> Status {
    index = {};
    trace = PROF_TRY(index.gather(scan, options, layouts));
    return {};
  }));
  if (trace) trace->finish();
  if (trace && !options.stacks) scan.profile.events.back().attr.sample_type = PERF_SAMPLE_IP;
  Profile& profile = index.profile_ = std::move(scan.profile);
  for (Profile::Event& event : profile.events) event.wall = records_wall_time(context.recording());
  index.notices_ = filter_and_warn(profile, options.filter, context.recording().survey().samples);
  if (options.filter != Filter()) index.note_chosen();
  profile.entries = std::vector<Profile::Entry>();
  profile.stacks = std::vector<Profile::Stack>();
  profile.stack_locations = std::vector<LocationId>();
  return index;
}

Result<std::unique_ptr<TraceProfile>> SampleIndex::gather(Scan& scan, const ScriptOptions& options,
                                                          std::span<const EventLayout> layouts) {
  Profile& profile = scan.profile;
  std::deque<Gatherer> gatherers;
  PROF_TRY(scan.read(gatherers, kMostGatherers, options, layouts));
  scan.drop_idle_events();
  std::unique_ptr<TraceProfile> trace;
  if (options.itrace) {
    const auto add = [&](const TraceItem& item) {
      gatherers[0].add_item(item);
      return true;
    };
    trace = PROF_TRY(TraceProfile::count(scan, *options.itrace, add));
    // Entries that weigh nothing, so that the filter judges every address that is printed.
    if (profile.events.empty()) profile.events.emplace_back();
    for (const auto& [thread, location] : gatherers[0].traced) {
      profile.entries.push_back({.thread = thread, .stack = scan.tables().stack({&location, 1}, StackEnd::Root)});
    }
  }
  locations_.reserve(profile.locations.size());
  for (LocationId id = 0; id < profile.locations.size(); ++id) {
    locations_[{profile.locations[id].image, profile.locations[id].offset}] = id;
  }
  for (const Gatherer& gatherer : gatherers) {
    samples_ += gatherer.samples;
    horizons_.insert(horizons_.end(), gatherer.batches.begin(), gatherer.batches.end());
  }
  std::sort(horizons_.begin(), horizons_.end());
  for (size_t at = horizons_.size(); at-- > 1;) {
    horizons_[at - 1].second = std::min(horizons_[at - 1].second, horizons_[at].second);
  }
  return trace;
}

// A filter judges threads and addresses apart from each other, so what it leaves of each says all.
void SampleIndex::note_chosen() {
  filtered_ = true;
  chosen_locations_.resize(profile_.locations.size());
  for (const Profile::Entry& entry : profile_.entries) {
    const Profile::Thread& thread = profile_.threads[entry.thread];
    chosen_threads_.insert({thread.pid, thread.tid, thread.comm});
    chosen_locations_[profile_.locations_of(entry.stack)[0]] = true;
  }
}

std::optional<LocationId> SampleIndex::find(Place place) const {
  const auto found = locations_.find({place.image, place.offset});
  return found == locations_.end() ? std::nullopt : std::optional(found->second);
}

bool SampleIndex::chooses(const SampleReader::Task& task) const {
  return !filtered_ || chosen_threads_.contains({task.pid, task.tid, comm_of(task.state, task.tid)});
}

bool SampleIndex::chooses(Place sampled) const {
  if (!filtered_) return true;
  const std::optional<LocationId> location = find(sampled);
  return location && chosen_locations_[*location];
}

u64 SampleIndex::horizon_after(u64 position) const {
  const auto next = std::upper_bound(horizons_.begin(), horizons_.end(), Horizon{position, kNever});
  return next == horizons_.end() ? kNever : next->second;
}

}  // namespace prof
