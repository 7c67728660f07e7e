#include "export/function_timeline.h"

#include "base/units.h"
#include "export/slice_tracks.h"
#include "process/frame_cache.h"
#include "profile/name_locations.h"
#include "profile/profile_tables.h"
#include "pt/recorded_packets.h"
#include "quality/quality.h"
#include "samples/item_tasks.h"
#include "trace/decoded_trace.h"

namespace prof {
namespace {

constexpr ItraceOptions kEveryBranch = {.branches = true, .errors = true};

// The time that one sample stands for. 0 for an event that is not sampled at a steady pace.
u64 sampling_interval_ns(const Attr& attr) {
  if (is_dummy(attr) || !(attr.sample_type & PERF_SAMPLE_TIME) || attr.sample_period == 0) return 0;
  if (attr.freq) return 1'000'000'000 / attr.sample_freq;
  return is_clock(attr) ? attr.sample_period : 0;
}

struct TimedStack {
  u64 time_ns = 0;
  u32 thread = 0;
  u32 cpu = kNoCpu;
  StackId stack = 0;
};

}  // namespace

class FunctionTimeline::State {
 public:
  State(const Recording& recording, LoadOptions options)
      : recording_(recording), options_(std::move(options)), context_(recording, options_.symbols) {}

  Status prepare(const Filter& filter) {
    PROF_TRY(gather());
    if (context_.find_jit_names(profile.locations)) PROF_TRY(gather());
    if (profile.threads.empty()) return fail(recording_.path() + " has nothing to put on a timeline", nothing_chosen());
    add_notices(context_.notices());
    name_locations(profile, context_.model().images(),
                   [&](const Image& image, std::span<const u64> offsets) { return context_.name(image, offsets); });
    choose_threads(filter);
    return {};
  }

  Status write(Sink& out) {
    SliceTracks tracks(out, profile, comms_);
    if (traced_) return write_trace(tracks, out);
    write_samples(tracks, out);
    return {};
  }

  Profile profile;

 private:
  std::string nothing_chosen() const { return options_.times.empty() && !options_.cpus ? "" : "widen --time or --cpu"; }

  void add_notices(const std::vector<Notice>& notices) {
    profile.notices.insert(profile.notices.end(), notices.begin(), notices.end());
  }

  Status gather() {
    profile = {.events = {{}}, .damage = recording_.survey().damage};
    tables_.emplace(profile);
    locations_ = {};
    samples_.clear();
    add_notices(explain_losses(recording_.survey().lost, recording_.survey().samples));
    return traced_ ? gather_trace() : gather_samples();
  }

  LocationId locate(const ChainFrame& frame, const TaskState& task) {
    return locations_.get(frame, task, [&](Place place) { return tables_->location(place); });
  }

  u32 thread_of(SampleReader::Task& task) {
    if (!task.label) task.label = tables_->thread(task.pid, task.tid, task.state);
    return *task.label;
  }

  void note_comm(u32 id) {
    const Profile::Thread& thread = profile.threads[id];
    comms_[track_owner(thread)] = thread.comm;
  }

  void choose_threads(const Filter& filter) {
    const LocationId anywhere = 0;
    for (u32 thread = 0; thread < profile.threads.size(); ++thread) {
      profile.entries.push_back({.thread = thread, .stack = tables_->stack({&anywhere, 1}, StackEnd::Unchecked)});
    }
    add_notices(apply_filter(profile, filter).unmatched);
    chosen_.resize(profile.threads.size());
    for (const Profile::Entry& entry : profile.entries) chosen_[entry.thread] = true;
  }

  // It names what is outside the chosen times too, as calls from there may still be open within them.
  Status gather_trace() {
    ItemTasks tasks(context_.model());
    const auto gather_item = [&](const TraceItem& item) {
      SampleReader::Task& task = tasks.of(item);
      if (!task.label && is_within(options_, id_of(item))) note_comm(thread_of(task));
      locate(traced_frame(item.from), task.state);
      locate(traced_frame(item.to), task.state);
      timed_ |= item.time_ns != 0;
      return true;
    };
    add_notices(PROF_TRY(decode_trace(context_, kEveryBranch, gather_item)).notices);
    if (!timed_) {
      profile.notices.push_back({"the trace has no timestamps, so each instruction is drawn as a nanosecond",
                                 "record with -e intel_pt/tsc/u"});
    }
    return {};
  }

  Status write_trace(SliceTracks& tracks, const Sink& out) {
    ItemTasks tasks(context_.model());
    PROF_TRY(decode_trace(context_, kEveryBranch, [&](const TraceItem& item) {
      SampleReader::Task& task = tasks.of(item);
      const bool within = is_within(options_, id_of(item));
      if (within && thread_of(task) < chosen_.size() && chosen_[*task.label]) {
        SliceTrack& track = tracks.of(profile.threads[*task.label], item.cpu);
        if (item.type == TraceItem::Type::Error) {
          draw_error(item, tracks, track);
        } else {
          draw_branch(item, task.state, tracks, track);
        }
      } else if (SliceTrack* track =
                     tracks.find({item.pid, item.tid, {}, 0, task.state.born, task.state.user->born}, item.cpu)) {
        track->close_to(0);
      }
      return !out.failed();
    }));
    tracks.close_all(0);
    return {};
  }

  u64 time_of(const TraceItem& item) const { return timed_ ? item.time_ns : item.instructions; }

  // Slices end when the thread was last seen, since nothing is known of it after that.
  void draw_error(const TraceItem& item, SliceTracks& tracks, SliceTrack& track) const {
    track.close_to(0);
    track.advance_to(time_of(item));
    track.mark(tracks.name(fmt::format("[{}]", describe(item.error))));
  }

  // Level N is the function that made the Nth open call, and the last level the one that is running. A jump into
  // another function, such as a tail call, therefore takes the place of the one that it left.
  void draw_branch(const TraceItem& item, const TaskState& task, SliceTracks& tracks, SliceTrack& track) {
    const auto function_at = [&](u64 address) { return tracks.name_of(locate(traced_frame(address), task)); };
    const size_t depth = traced_depth(item);
    track.advance_to(time_of(item));
    if (item.trace_begins && track.depth() != 0 && track.innermost() == untraced_) track.close_to(track.depth() - 1);
    track.close_to(depth + 1);
    while (track.depth() < depth) track.show(track.depth(), function_at(item.stack[track.depth()].from));
    if (const u64 running = item.to != 0 ? item.to : item.from) track.show(depth, function_at(running));
    if (!item.trace_ends) return;
    if (untraced_ == 0) untraced_ = tracks.name("[untraced]");
    track.show(track.depth(), untraced_);
  }

  Status gather_samples() {
    PROF_TRY(check_fields(recording_, options_));
    const auto& events = recording_.events().all();
    const auto event =
        std::ranges::find_if(events, [](const RecordedEvent& some) { return sampling_interval_ns(some.attr) != 0; });
    if (event == events.end()) {
      return fail(recording_.path() + " has neither an Intel PT trace nor samples that were taken at a steady pace",
                  "record with -F, or with -e intel_pt//u");
    }
    interval_ns_ = sampling_interval_ns(event->attr);
    SampleReader reader(context_);
    std::vector<ChainFrame> frames;
    std::vector<LocationId> stack;
    u64 malformed = 0;
    PROF_TRY(recording_.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
      for (const Record record : Records(batch.records)) {
        if (record.type() != PERF_RECORD_SAMPLE) continue;
        if (!reader.read(record, batch.position_of(record))) {
          ++malformed;
          continue;
        }
        const Sample& sample = reader.sample();
        if (!is_same_sampling(reader.attr(), event->attr) || !is_within(options_, sample)) continue;
        reader.complete_chain();
        const StackEnd end = reader.frames(frames);
        stack.clear();
        for (const ChainFrame& frame : frames) stack.push_back(locate(frame, reader.task().state));
        samples_.push_back({sample.time_ns, thread_of(reader.task()), sample.cpu, tables_->stack(stack, end)});
      }
      return true;
    }));
    if (malformed != 0) {
      profile.damage.push_back(
          {fmt::format("{}: {} had to be skipped", recording_.path(), count_of(malformed, "malformed sample"))});
    }
    std::ranges::stable_sort(samples_, {}, &TimedStack::time_ns);
    for (const TimedStack& sample : samples_) note_comm(sample.thread);
    return {};
  }

  // One event may be recorded several times over: for each cgroup, or each type of core, which is in the upper half.
  static bool is_same_sampling(const Attr& a, const Attr& b) {
    const u64 mask = a.type == PERF_TYPE_HARDWARE ? 0xffff'ffff : ~u64{0};
    return a.type == b.type && (a.config & mask) == (b.config & mask);
  }

  // A stack lasts until its thread's next sample or, if that is more than two intervals away, for one interval.
  void write_samples(SliceTracks& tracks, const Sink& out) const {
    for (const TimedStack& sample : samples_) {
      if (out.failed()) return;
      if (!chosen_[sample.thread]) continue;
      SliceTrack& track = tracks.of(profile.threads[sample.thread], sample.cpu);
      if (sample.time_ns > track.now_ns() + 2 * interval_ns_) {
        track.advance_to(track.now_ns() + interval_ns_);
        track.close_to(0);
      }
      track.advance_to(sample.time_ns);
      const std::span<const LocationId> stack = profile.locations_of(sample.stack);
      track.close_to(stack.size());
      for (size_t level = 0; level < stack.size(); ++level) {
        track.show(level, tracks.name_of(stack[stack.size() - 1 - level]));
      }
    }
    tracks.close_all(interval_ns_);
  }

  const Recording& recording_;
  const LoadOptions options_;
  const bool traced_ = has_intel_pt(recording_);
  ReadingContext context_;
  std::optional<ProfileTables> tables_;
  FrameCache<LocationId> locations_;
  LastComms comms_;
  std::vector<bool> chosen_;  // by thread

  bool timed_ = false;
  SliceTrack::Name untraced_ = 0;

  std::vector<TimedStack> samples_;
  u64 interval_ns_ = 0;
};

FunctionTimeline::FunctionTimeline(std::unique_ptr<State> state) : state_(std::move(state)) {}
FunctionTimeline::FunctionTimeline(FunctionTimeline&& other) noexcept = default;
FunctionTimeline::~FunctionTimeline() = default;

Result<FunctionTimeline> FunctionTimeline::prepare(const Recording& recording, LoadOptions options,
                                                   const Filter& filter) {
  options.symbols.inlines = false;
  auto state = std::make_unique<State>(recording, std::move(options));
  PROF_TRY(state->prepare(filter));
  return FunctionTimeline(std::move(state));
}

Status FunctionTimeline::write(Sink& out) { return state_->write(out); }
const std::vector<Notice>& FunctionTimeline::notices() const { return state_->profile.notices; }
const std::vector<Notice>& FunctionTimeline::damage() const { return state_->profile.damage; }

}  // namespace prof
