#include "export/function_timeline.h"

#include "export/slice_tracks.h"
#include "export/wall_timeline.h"
#include "load/warnings.h"
#include "pt/recorded_packets.h"
#include "samples/sample_counter.h"
#include "samples/sampling_interval.h"
#include "samples/scan.h"
#include "samples/traced_items.h"
#include "trace/trace_profile.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

constexpr ItraceOptions kEveryBranch = {.branches = true, .errors = true};

bool has_steady_pace(const RecordedEvent& event) {
  return !is_dummy(event.attr) && (event.attr.sample_type & PERF_SAMPLE_TIME) && sampling_interval_ns(event.attr) != 0;
}

struct TimedStack {
  u64 time_ns = 0;
  u32 thread = 0;
  u32 cpu = kNoCpu;
  StackId stack = 0;
};

// One event may be recorded several times over: for each cgroup, or each type of core, which is in the upper half.
bool is_same_sampling(const Attr& a, const Attr& b) {
  const u64 mask = a.type == PERF_TYPE_HARDWARE ? 0xffff'ffff : ~u64{0};
  return a.type == b.type && (a.config & mask) == (b.config & mask);
}

// Counts the samples of one event as a report does, and keeps the time of each.
class TimedCounter : public SampleCounter {
 public:
  TimedCounter(const Pass& pass, const Attr& drawn, std::vector<TimedStack>& samples)
      : SampleCounter(pass), drawn_(drawn), samples_(samples) {}

 private:
  void weigh(Record record) override {
    if (!is_same_sampling(reader_.attr(), drawn_)) return;
    samples_.push_back({sample_.time_ns, reader_.thread(), sample_.cpu, reader_.stack()});
    SampleCounter::weigh(record);
  }

  const Attr& drawn_;
  std::vector<TimedStack>& samples_;
};

}  // namespace

class FunctionTimeline::State {
 public:
  State(const Recording& recording, LoadOptions options)
      : recording_(recording), context_(recording, options.symbols), scan_(context_, std::move(options)) {}

  Status prepare(const Filter& filter) {
    if (records_wall_time(recording_)) {
      wall_ = PROF_TRY(WallTimeline::read(scan_));
      for (const WallMoment& spell : wall_->spells()) note_comm(spell.thread);
    } else {
      PROF_TRY(scan_.run([this] { return traced_ ? gather_trace() : gather_samples(); }));
    }
    if (trace_) std::exchange(trace_, nullptr)->finish();
    if (comms_.empty()) return {};
    notices = filter_and_warn(profile_, filter, recording_.survey().samples);
    if (wall_) wall_->choose(profile_.entries);
    chosen_.resize(profile_.threads.size());
    for (const Profile::Entry& entry : std::exchange(profile_.entries, {})) chosen_[entry.thread] = true;
    return {};
  }

  bool empty() const { return comms_.empty(); }

  Status write(PerfettoWriter& writer, const Sink& out) {
    SliceTracks tracks(writer, profile_, comms_);
    if (traced_) return write_trace(tracks, out);
    wall_ ? wall_->write(profile_, tracks, out) : write_samples(tracks, out);
    return {};
  }

  const std::vector<Notice>& damage() const { return profile_.damage; }

  std::vector<Notice> notices;

 private:
  void note_comm(u32 id) {
    const Profile::Thread& thread = profile_.threads[id];
    comms_[track_owner(thread)] = thread.comm;
  }

  // It names what is outside the chosen times too, as calls from there may still be open within them.
  Status gather_trace() {
    SampleReader reader(context_.source(options_.own_frames), &scan_.tables());
    const auto gather_item = [&](const TraceItem& item) {
      SampleReader::Task& task = reader.task_of(item);
      const LocationId from = reader.location(traced_frame(item.from), task.state);
      if (!task.label && is_within(options_, id_of(item))) {
        note_comm(reader.thread(task));
        // It weighs nothing, and lets the filter judge a thread that has only errors.
        profile_.entries.push_back({.thread = *task.label, .stack = scan_.tables().stack({&from, 1}, StackEnd::Root)});
      }
      reader.location(traced_frame(item.to), task.state);
      timed_ |= item.time_ns != 0;
      return true;
    };
    trace_ = PROF_TRY(TraceProfile::count(scan_, kEveryBranch, gather_item));
    if (!timed_) {
      profile_.notices.push_back({"the trace has no timestamps, so each instruction is drawn as a nanosecond",
                                  "record with -e intel_pt/tsc/u"});
    }
    return {};
  }

  Status write_trace(SliceTracks& tracks, const Sink& out) {
    SampleReader reader(context_.source(options_.own_frames), &scan_.tables());
    PROF_TRY(decode_trace(context_, kEveryBranch, [&](const TraceItem& item) {
      SampleReader::Task& task = reader.task_of(item);
      const bool within = is_within(options_, id_of(item));
      if (within && reader.thread(task) < chosen_.size() && chosen_[*task.label]) {
        SliceTrack& track = tracks.of(profile_.threads[*task.label], item.cpu);
        if (item.type == TraceItem::Type::Error) {
          draw_error(item, tracks, track);
        } else {
          draw_branch(item, reader, tracks, track);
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
  void draw_branch(const TraceItem& item, SampleReader& reader, SliceTracks& tracks, SliceTrack& track) {
    const TaskState& task = reader.task_of(item).state;
    const auto function_at = [&](u64 address) { return tracks.name_of(reader.location(traced_frame(address), task)); };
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
    const auto& events = recording_.events().all();
    const auto event = std::ranges::find_if(events, has_steady_pace);
    if (event == events.end()) {
      return fail(recording_.path() + " has neither an Intel PT trace nor samples that were taken at a steady pace",
                  "record with -F, or with -e intel_pt//u");
    }
    interval_ns_ = sampling_interval_ns(event->attr);
    samples_.clear();
    std::deque<TimedCounter> counters;
    PROF_TRY(scan_.read(counters, 1, event->attr, samples_));
    scan_.drop_idle_events();
    std::ranges::stable_sort(samples_, {}, &TimedStack::time_ns);
    for (const TimedStack& sample : samples_) note_comm(sample.thread);
    return {};
  }

  // A stack lasts until its thread's next sample or, if that is more than two intervals away, for one interval.
  void write_samples(SliceTracks& tracks, const Sink& out) const {
    for (const TimedStack& sample : samples_) {
      if (out.failed()) return;
      if (!chosen_[sample.thread]) continue;
      SliceTrack& track = tracks.of(profile_.threads[sample.thread], sample.cpu);
      if (sample.time_ns > track.now_ns() + 2 * interval_ns_) {
        track.advance_to(track.now_ns() + interval_ns_);
        track.close_to(0);
      }
      track.advance_to(sample.time_ns);
      tracks.show_stack(track, sample.stack);
    }
    tracks.close_all(interval_ns_);
  }

  const Recording& recording_;
  const bool traced_ = has_intel_pt(recording_);
  ReadingContext context_;
  Scan scan_;
  const LoadOptions& options_ = scan_.options();
  Profile& profile_ = scan_.profile;
  LastComms comms_;
  std::vector<bool> chosen_;  // by thread

  std::unique_ptr<TraceProfile> trace_;
  bool timed_ = false;
  SliceTrack::Name untraced_ = 0;

  std::optional<WallTimeline> wall_;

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

bool FunctionTimeline::empty() const { return state_->empty(); }
Status FunctionTimeline::write(PerfettoWriter& writer, const Sink& out) { return state_->write(writer, out); }
const std::vector<Notice>& FunctionTimeline::notices() const { return state_->notices; }
const std::vector<Notice>& FunctionTimeline::damage() const { return state_->damage(); }

}  // namespace prof
