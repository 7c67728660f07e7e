#include "wall/wall_profile.h"

#include "base/units.h"
#include "perfdata/tracing_data.h"
#include "process/frame_cache.h"
#include "profile/thread_states.h"
#include "records/round_sorter.h"
#include "samples/sample_reader.h"
#include "wall/wall_counter.h"

namespace prof {
namespace {

constexpr u32 kNotWall = ~u32{0};
// About 400 MB. Only a file without rounds, or some ten million records a second, comes near it.
constexpr size_t kMostUnsortedEvents = size_t{8} << 20;
constexpr u64 kPeriodsOfSilence = 4;

u64 clock_period_ns(const Attr& attr) {
  return attr.freq ? kNsPerSecond / std::max<u64>(attr.sample_freq, 1)
                   : std::min<u64>(attr.sample_period, ~u64{0} >> 8);
}

// Where a wake-up's payload names the thread.
std::optional<size_t> find_woken_field(const Recording& recording) {
  const Result<TracingData> data = parse_tracing_data(recording.metadata().tracing_data);
  return data && !data->formats.empty() ? payload_offset(data->formats.front().text, "pid_t pid") : std::nullopt;
}

class WallReader {
 public:
  WallReader(const ReadingContext& context, const LoadOptions& options, Profile& profile, const WallNotes& notes,
             SwitchGaps gaps)
      : context_(context),
        events_(context.recording().events()),
        profile_(profile),
        notes_(notes),
        window_{notes.opening   ? notes.opening->start_ns
                : notes.closing ? notes.closing->start_ns
                                : 0,
                notes.closing ? notes.closing->end_ns : ~u64{0}},
        counter_(context.model(), options, profile, tables_, window_),
        lives_(list_events(), std::move(gaps), window_.first_ns,
               [this](const Spell& spell) { counter_.add_spell(spell); }) {
    if (!notes.opening) return;
    for (const PresentThread& thread : notes.opening->threads) add_present(thread);
  }

  void add(const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      if (record.type() == PERF_RECORD_SAMPLE) {
        add_sample(record, batch.position_of(record));
      } else if (record.type() == kRecordFinishedRound) {
        horizon_.finish_round();
        release(horizon_.settled_ns());
      } else if (record.type() < kFirstToolRecord) {
        add_other(record);
      }
    }
    if (held_ <= kMostUnsortedEvents) return;
    release(horizon_.newest_ns());
    unsorted_ = true;
  }

  std::vector<Profile::Entry> finish() {
    release(~u64{0});
    const Recording& recording = context_.recording();
    lives_.finish(notes_.closing ? window_.last_ns : horizon_.newest_ns(),
                  profile_.lost.side_band != 0 || !recording.survey().holes.empty(),
                  [this](u32 event, u32 tid) { return is_followed(event, tid); });
    if (malformed_ != 0) {
      profile_.damage.push_back(
          {fmt::format("{}: {} had to be skipped", recording.path(), count_of(malformed_, "malformed record"))});
    }
    if (unsorted_) {
      profile_.notices.push_back({"there are too many switches at once to put in order, so some waits may be wrong",
                                  "record fewer processes, with -p or -G"});
    }
    return counter_.finish();
  }

 private:
  // The event that samples switches follows its clock event.
  std::vector<ThreadLives::Event> list_events() {
    std::vector<ThreadLives::Event> listed;
    for (u32 index = 0; index < events_.size(); ++index) {
      const RecordedEvent& event = events_[index];
      if (is_clock(event.attr)) {
        profile_.events.push_back({.name = "wall-time", .cgroup = event.cgroup, .attr = event.attr, .wall = true});
        clocks_.push_back(index);
        listed.push_back({!event.cgroup.empty()});
        if (!event.attr.exclude_kernel) listed.back().silence_ns = kPeriodsOfSilence * clock_period_ns(event.attr);
      }
      wall_events_.push_back(is_dummy(event.attr) || listed.empty() ? kNotWall : static_cast<u32>(listed.size() - 1));
    }
    return listed;
  }

  bool is_followed(u32 event, u32 tid) const {
    if (!notes_.closing) return true;
    const auto members = notes_.closing->members.find(clocks_[event]);
    return members == notes_.closing->members.end() || std::ranges::binary_search(members->second, tid);
  }

  StackId intern_frames(const TaskState& task, StackEnd end) {
    locations_.clear();
    for (const ChainFrame& frame : frames_)
      locations_.push_back(known_locations_.get(frame, task, [&](Place place) { return tables_.location(place); }));
    return tables_.stack(locations_, end);
  }

  u32 find_cgroup(u64 id) {
    const auto [found, added] = cgroups_.try_emplace(id);
    if (added) found->second = tables_.cgroup(context_.model().cgroup_path(id));
    return found->second;
  }

  void add_present(const PresentThread& thread) {
    if (thread.event >= wall_events_.size() || wall_events_[thread.event] == kNotWall) return;
    Spell found{.event = wall_events_[thread.event],
                .pid = thread.pid,
                .tid = thread.tid,
                .cgroup = find_cgroup(thread.cgroup),
                .state = thread.blocked ? ThreadState::Blocked : ThreadState::Runnable};
    const StackEnd end = read_unwound_chain(thread.chain, frames_);
    if (!frames_.empty()) {
      found.stack = intern_frames(context_.model().at(thread.pid, thread.tid, thread.seen_ns),
                                  is_cut(end) ? StackEnd::Asleep : end);
    }
    lives_.add_present(found, thread.seen_ns);
  }

  void hold(const LifeEvent& event) {
    horizon_.see(event.time_ns);
    if (event.time_ns > window_.last_ns) return;
    sorter_.add(event.time_ns, event);
    ++held_;
  }

  void release(u64 until_ns) {
    sorter_.finish_round(until_ns, released_);
    for (const LifeEvent& event : released_) lives_.add(event);
    held_ -= released_.size();
    released_.clear();
  }

  void add_sample(Record record, u64 position) {
    if (!reader_.read(record, position) || wall_events_[reader_.event()] == kNotWall) {
      ++malformed_;
      return;
    }
    const Sample& sample = reader_.sample();
    if (reader_.attr().type == PERF_TYPE_TRACEPOINT) {
      const std::optional<u32> woken = payload_word(sample.raw, woken_field_);
      malformed_ += woken ? 0U : 1U;
      return hold({.time_ns = sample.time_ns, .tid = woken.value_or(kNoTask), .kind = LifeEvent::Kind::Woken});
    }
    if (sample.tid == 0 || sample.tid == kNoTask) return horizon_.see(sample.time_ns);
    reader_.complete_chain();
    const auto [stack, added] = stacks_.emplace(reader_.key_of_chain());
    if (added) {
      const StackEnd end = reader_.frames(frames_);
      stack = intern_frames(reader_.task().state, end);
    }
    const bool on_cpu = is_clock(reader_.attr());
    const LifeEvent event{sample.time_ns,
                          wall_events_[reader_.event()],
                          sample.pid,
                          sample.tid,
                          sample.cpu,
                          find_cgroup(sample.cgroup),
                          stack,
                          0,
                          on_cpu ? LifeEvent::Kind::Sampled : LifeEvent::Kind::Leaving};
    if (on_cpu) counter_.add_sample(event, sample.period);
    hold(event);
  }

  void add_other(Record record) {
    using enum LifeEvent::Kind;
    const std::optional<size_t> source = events_.find(record);
    const std::optional<Sideband> parsed = parse_sideband(record);
    if (!source || !parsed) return;
    const SampleId id = parse_sample_id(events_[*source].attr, record);
    LifeEvent event{id.time_ns, wall_events_[*source], id.pid, id.tid, id.cpu};
    if (const auto* change = std::get_if<SwitchRecord>(&*parsed); change && event.event != kNotWall) {
      event.kind = !change->out ? Resumed : change->preempted ? Preempted : Blocked;
    } else if (const auto* task = std::get_if<TaskRecord>(&*parsed); task && !task->already_running) {
      event.kind = task->exit ? Exited : Born;
      event.pid = task->pid;
      event.tid = task->tid;
      event.parent = id.tid;
    } else if (const auto* comm = std::get_if<CommRecord>(&*parsed); comm && id.time_ns != 0 && comm->tid == id.tid) {
      event.kind = comm->exec ? Exec : Renamed;
    } else {
      return;
    }
    hold(event);
  }

  const ReadingContext& context_;
  const EventTable& events_;
  Profile& profile_;
  const WallNotes& notes_;
  const TimeRange window_;
  std::vector<u32> wall_events_;  // by the recording's event
  std::vector<u32> clocks_;       // the other way
  ProfileTables tables_{profile_};
  WallCounter counter_;
  ThreadLives lives_;

  SampleReader reader_{context_};
  const std::optional<size_t> woken_field_ = find_woken_field(context_.recording());
  DigestTable<StackId> stacks_;
  FrameCache<LocationId> known_locations_;
  absl::flat_hash_map<u64, u32> cgroups_;
  std::vector<ChainFrame> frames_;
  std::vector<LocationId> locations_;
  u64 malformed_ = 0;

  RoundHorizon horizon_;
  RoundSorter<LifeEvent> sorter_;
  std::vector<LifeEvent> released_;
  size_t held_ = 0;
  bool unsorted_ = false;
};

// Puts a state's frame inside a stack.
class StateMarker {
 public:
  explicit StateMarker(Profile& profile)
      : profile_(profile), first_(static_cast<LocationId>(profile.locations.size())) {
    const auto image = static_cast<ImageId>(profile.images.size());
    profile.images.push_back({{.path = std::string(kStateMarkImage)}, std::string(kStateMarkImage)});
    for (size_t state = 0; state < kThreadStateCount; ++state) {
      profile.locations.push_back({image, state, static_cast<u32>(profile.frames.size()), 1});
      profile.frames.push_back({static_cast<FunctionId>(profile.functions.size())});
      profile.functions.push_back({std::string(state_mark(static_cast<ThreadState>(state))), image, state});
    }
  }

  // False for the wait after a thread's last switch, which only a lost record of its exit lets through.
  bool mark(Profile::Entry& entry) {
    const auto [found, added] = marked_.try_emplace({entry.stack, entry.state});
    if (added) {
      const bool has_cause = entry.state == ThreadState::Blocked && entry.stack != kNoWaitStack;
      const std::optional<ThreadState> state = has_cause ? cause_of_wait(profile_, entry.stack) : entry.state;
      if (state) found->second = {add_stack(entry.stack, *state), *state};
    }
    if (const auto& marked = found->second) std::tie(entry.stack, entry.state) = *marked;
    return found->second.has_value();
  }

 private:
  StackId add_stack(StackId inner, ThreadState state) {
    const Profile::Stack callers =
        inner == kNoWaitStack ? Profile::Stack{.end = StackEnd::Root} : profile_.stacks[inner];
    std::vector<LocationId>& all = profile_.stack_locations;
    profile_.stacks.push_back({all.size(), callers.size + 1, callers.end});
    all.push_back(first_ + static_cast<u32>(state));
    for (u32 depth = 0; depth < callers.size; ++depth) all.push_back(LocationId{all[callers.first + depth]});
    return static_cast<StackId>(profile_.stacks.size() - 1);
  }

  using Marked = std::pair<StackId, ThreadState>;
  Profile& profile_;
  const LocationId first_;
  absl::flat_hash_map<Marked, std::optional<Marked>> marked_;
};

void explain_unknown_time(Profile& profile) {
  u64 all_ns = 0;
  u64 unknown_ns = 0;
  for (const Profile::Entry& entry : profile.entries) {
    all_ns += entry.weight.period;
    if (entry.state == ThreadState::Unknown) unknown_ns += entry.weight.period;
  }
  const bool lacks_records = profile.lost.samples != 0 || profile.lost.side_band != 0 || !profile.damage.empty();
  if (unknown_ns == 0 || (!lacks_records && unknown_ns < all_ns / 50)) return;
  profile.notices.push_back(
      {fmt::format("{:.1f}% of the wall time is in an unknown state: {}",
                   std::max(0.1, 100 * static_cast<double>(unknown_ns) / static_cast<double>(all_ns)),
                   lacks_records ? "where records are missing, no wait is taken to have gone on"
                                 : "threads left the cgroup, or woke before prof had first looked at them"),
       profile.lost.samples != 0 ? "record with a larger ring (-m), or the smaller samples of --call-graph fp" : ""});
}

}  // namespace

bool records_wall_time(const Recording& recording) {
  return std::ranges::count(recording.attachments(), AttachmentKind::Wall, &Attachment::kind) != 0;
}

Result<WallCounts> count_wall_time(const ReadingContext& context, const LoadOptions& options, const Profile& empty) {
  const Recording& recording = context.recording();
  const WallNotes notes = decode_wall_notes(recording.attachments());
  WallCounts counts{empty};
  WallReader reader(context, options, counts.profile, notes, PROF_TRY(find_switch_gaps(recording, notes)));
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    reader.add(batch);
    return true;
  }));
  for (const Profile::Entry& entry : reader.finish())
    (entry.stack == kNoWaitStack ? counts.stackless : counts.profile.entries).push_back(entry);
  return counts;
}

Profile finish_wall_profile(WallCounts counts) {
  Profile& profile = counts.profile;
  StateMarker marker(profile);
  std::vector<Profile::Entry> entries = std::exchange(profile.entries, {});
  entries.insert(entries.end(), counts.stackless.begin(), counts.stackless.end());
  for (Profile::Entry& entry : entries) {
    const bool sampled = entry.state == ThreadState::Running && entry.stack != kNoWaitStack;
    if (!sampled && !marker.mark(entry)) continue;
    profile.entries.push_back(entry);
    profile.events[entry.event].total += entry.weight;
  }
  explain_unknown_time(profile);
  return std::move(profile);
}

}  // namespace prof
