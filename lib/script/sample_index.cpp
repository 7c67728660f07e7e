#include "script/sample_index.h"

#include <absl/container/flat_hash_set.h>

#include <deque>

#include "base/parallel.h"
#include "base/units.h"
#include "profile/name_locations.h"
#include "profile/profile_tables.h"
#include "samples/item_tasks.h"
#include "script/frame_table.h"
#include "script/printed_frames.h"
#include "script/trace_lines.h"

namespace prof {
namespace {

constexpr size_t kMostGatherers = 8;
constexpr u64 kNever = ~u64{0};

}  // namespace

u64 sorting_time(const EventTable& events, Record record) {
  if (record.type() >= kFirstToolRecord) return 0;
  const u64 time_ns = events.sample_id(record).time_ns;
  return time_ns == kNever ? 0 : time_ns;
}

bool is_printed(const ScriptOptions& options, Record record) {
  return record.type() == PERF_RECORD_SAMPLE || options.dump || options.shown_records.contains(record.type());
}

// One thread's share of the pass.
class SampleIndex::Gatherer {
 public:
  Gatherer(const ReadingContext& context, const ScriptOptions& options, std::span<const EventLayout> layouts,
           ProfileTables& tables)
      : events_(context.recording().events()),
        options_(options),
        layouts_(layouts),
        tables_(tables),
        reader_(context),
        item_tasks_(context.model()) {}

  void add(const Batch& batch) {
    u64 earliest_ns = kNever;
    for (const Record record : Records(batch.records)) {
      if (!is_printed(options_, record)) continue;
      if (const u64 time_ns = sorting_time(events_, record); time_ns != 0) earliest_ns = std::min(earliest_ns, time_ns);
      if (record.type() != PERF_RECORD_SAMPLE) continue;
      if (!reader_.read(record, batch.position_of(record))) {
        ++malformed;
      } else if (is_within(options_.load, reader_.sample())) {
        add_sample();
      }
    }
    batches.emplace_back(batch.position, earliest_ns);
  }

  void add(const TraceItem& item) {
    if (!is_printed(options_, item) || item.type == TraceItem::Type::Error) return;
    SampleReader::Task& task = item_tasks_.of(item);
    count(task, traced_frame(item.from));
    if (item.type == TraceItem::Type::Branch) {
      locate(traced_frame(item.to), task);
      return;
    }
    for (const u64 caller : TraceLine(item, options_).callers) locate(traced_frame(caller, true), task);
  }

  std::vector<Horizon> batches;
  absl::flat_hash_set<std::pair<u32, LocationId>> sampled;  // by whom and where, for a filter to judge
  u64 samples = 0;
  u64 malformed = 0;

 private:
  LocationId locate(ChainFrame frame, const SampleReader::Task& task) {
    return seen_.get(frame, task.state, [&](Place place) { return tables_.location(place); });
  }

  void count(SampleReader::Task& task, const ChainFrame& frame) {
    ++samples;
    const LocationId own = locate(frame, task);
    if (!filtered_) return;
    if (!task.label) task.label = tables_.thread(task.pid, task.tid, task.state);
    sampled.emplace(*task.label, own);
  }

  void add_sample() {
    const Sample& sample = reader_.sample();
    SampleReader::Task& task = reader_.task();
    const auto note = [&](const ChainFrame& frame) { locate(frame, task); };
    count(task, sampled_frame(sample));
    bool stack = false;
    for (const GroupCounts::Gain& gain : reader_.gains()) {
      const EventLayout& layout = layouts_[gain.event];
      stack |= layout.stack;
      if (layout.names_addr) note(frame_at(sample.address));
      if (!layout.fields.has(ScriptField::Brstacksym)) continue;
      visit_branches(sample, [&](const SampledBranch& branch) {
        note(frame_at(branch.from));
        note(frame_at(branch.to));
      });
    }
    if (!stack) return;
    reader_.complete_chain();
    visit_recorded_chain(sample, options_.max_stack, note);
  }

  const EventTable& events_;
  const ScriptOptions& options_;
  const bool filtered_ = options_.filter != Filter();
  std::span<const EventLayout> layouts_;
  ProfileTables& tables_;
  SampleReader reader_;
  ItemTasks item_tasks_;
  FrameTable<LocationId> seen_;
};

Result<SampleIndex> SampleIndex::build(ReadingContext& context, const ScriptOptions& options,
                                       std::span<const EventLayout> layouts) {
  SampleIndex index;
  PROF_TRY(index.gather(context, options, layouts));
  if (context.find_jit_names(index.profile_.locations)) {
    index = {};
    PROF_TRY(index.gather(context, options, layouts));
  }
  Profile& profile = index.profile_;
  for (Notice& notice : context.notices()) profile.notices.push_back(std::move(notice));
  index.locations_.reserve(profile.locations.size());
  for (LocationId id = 0; id < profile.locations.size(); ++id) {
    index.locations_[{profile.locations[id].image, profile.locations[id].offset}] = id;
  }
  name_locations(profile, context.model().images(),
                 [&](const Image& image, std::span<const u64> offsets) { return context.name(image, offsets); });
  if (options.filter != Filter()) index.settle(options.filter);
  return index;
}

Status SampleIndex::gather(const ReadingContext& context, const ScriptOptions& options,
                           std::span<const EventLayout> layouts) {
  const Recording& recording = context.recording();
  profile_.events.resize(1);
  profile_.damage = recording.survey().damage;
  ProfileTables tables(profile_);
  std::deque<Gatherer> gatherers;
  const size_t count = SampleReader::needs_order(recording.events()) ? 1 : std::min(usable_cpus(), kMostGatherers);
  while (gatherers.size() < count) gatherers.emplace_back(context, options, layouts, tables);
  PROF_TRY(recording.read_batches(count, [&](size_t worker, const Batch& batch) {
    gatherers[worker].add(batch);
    return true;
  }));
  if (options.itrace) {
    const auto add = [&](const TraceItem& item) {
      gatherers.front().add(item);
      return true;
    };
    profile_.notices = PROF_TRY(decode_trace(context, *options.itrace, add)).notices;
  }
  u64 malformed = 0;
  for (const Gatherer& gatherer : gatherers) {
    samples_ += gatherer.samples;
    malformed += gatherer.malformed;
    horizons_.insert(horizons_.end(), gatherer.batches.begin(), gatherer.batches.end());
    for (const auto& [thread, location] : gatherer.sampled) {
      profile_.entries.push_back({.thread = thread, .stack = tables.stack({&location, 1}, StackEnd::Unchecked)});
    }
  }
  if (malformed != 0) {
    profile_.damage.push_back(
        {fmt::format("{}: {} had to be skipped", recording.path(), count_of(malformed, "malformed sample"))});
  }
  std::sort(horizons_.begin(), horizons_.end());
  for (size_t at = horizons_.size(); at-- > 1;) {
    horizons_[at - 1].second = std::min(horizons_[at - 1].second, horizons_[at].second);
  }
  return {};
}

// A filter judges threads and addresses apart from each other, so what it leaves of each says all.
void SampleIndex::settle(const Filter& filter) {
  filtered_ = true;
  for (Notice& notice : apply_filter(profile_, filter).unmatched) profile_.notices.push_back(std::move(notice));
  chosen_locations_.resize(profile_.locations.size());
  for (const Profile::Entry& entry : std::exchange(profile_.entries, {})) {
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
