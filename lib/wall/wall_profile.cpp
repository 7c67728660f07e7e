#include "wall/wall_profile.h"

#include "base/units.h"
#include "perfdata/tracing_data.h"
#include "records/round_sorter.h"
#include "records/timed_call.h"
#include "samples/sampling_interval.h"
#include "wall/cause_namer.h"
#include "wall/state_marker.h"
#include "wall/wall_counter.h"

namespace prof {
namespace {

constexpr u32 kNotWall = ~u32{0};
// About 400 MB. Only a file without rounds, or some ten million records a second, comes near it.
constexpr size_t kMostUnsortedEvents = size_t{8} << 20;
constexpr u64 kPeriodsOfSilence = 4;

// Where a wake-up's payload names the thread.
std::optional<size_t> find_woken_field(const Recording& recording) {
  const Result<TracingData> data = parse_tracing_data(recording.metadata().tracing_data);
  return data && !data->formats.empty() ? payload_offset(data->formats.front().text, "pid_t pid") : std::nullopt;
}

class WallReader : public SampleVisitor {
 public:
  WallReader(const Pass& pass, Scan& scan, const WallNotes& notes, SwitchGaps& gaps, const LockNotes& locks,
             bool wants_wakers, std::vector<WallMoment>* moments, const WallScope& scope)
      : SampleVisitor(pass),
        recording_(scan.recording()),
        profile_(scan.profile),
        notes_(notes),
        within_(scope.within),
        window_{notes.opening   ? notes.opening->start_ns
                : notes.closing ? notes.closing->start_ns
                                : 0,
                notes.closing ? notes.closing->end_ns : ~u64{0}},
        wants_wakers_(wants_wakers),
        causes_(pass, locks),
        counter_(pass, reader_, causes_, window_),
        lives_(list_events(), std::move(gaps), window_.first_ns, [this](const Spell& spell) { add_spell(spell); }) {
    counter_.keep_moments_in(moments);
    takes_all_ = true;
    if (wants_wakers) lives_.on_wake_up(std::bind_front(&WaitCauses::note_wake_up, &causes_));
    if (!notes.opening) return;
    for (const PresentThread& thread : notes.opening->threads) add_present(thread);
    add_present_locks(notes.opening->threads, locks.waits);
  }

  size_t finish() override {
    release(~u64{0});
    lives_.finish(notes_.closing ? window_.last_ns : horizon_.newest_ns(),
                  profile_.lost.side_band != 0 || !recording_.survey().holes.empty(),
                  [this](u32 event, u32 tid) { return is_followed(event, tid); });
    if (unsorted_) {
      profile_.notices.push_back({"there are too many switches at once to put in order, so some waits may be wrong",
                                  "record fewer processes, with -p or -G"});
    }
    for (const Profile::Entry& entry : counter_.finish())
      (entry.stack == kNoWaitStack ? stackless : entries_).push_back(entry);
    return entries_.size();
  }

  void move_entries_to(std::span<Profile::Entry> entries) override {
    std::ranges::copy(std::exchange(entries_, {}), entries.begin());
  }

  WaitCauses::Tables take_causes() { return causes_.take(); }

  std::vector<Profile::Entry> stackless;

 private:
  void end_batch(const Batch& /*batch*/) override {
    if (held_ <= kMostUnsortedEvents) return;
    release(horizon_.newest_ns());
    unsorted_ = true;
  }

  // The event that samples switches follows its clock event.
  std::vector<ThreadLives::Event> list_events() {
    std::vector<ThreadLives::Event> listed;
    profile_.events.clear();
    for (u32 index = 0; index < events_.size(); ++index) {
      const RecordedEvent& event = events_[index];
      if (is_clock(event.attr)) {
        profile_.events.push_back({.name = "wall-time", .cgroup = event.cgroup, .attr = event.attr, .wall = true});
        clocks_.push_back(index);
        listed.push_back({!event.cgroup.empty()});
        if (!event.attr.exclude_kernel) listed.back().silence_ns = kPeriodsOfSilence * sampling_interval_ns(event.attr);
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

  void add_present(const PresentThread& thread) {
    if (thread.event >= wall_events_.size() || wall_events_[thread.event] == kNotWall) return;
    Spell found{.event = wall_events_[thread.event],
                .pid = thread.pid,
                .tid = thread.tid,
                .cgroup = reader_.cgroup(thread.cgroup),
                .state = thread.blocked ? ThreadState::Blocked : ThreadState::Runnable};
    std::vector<ChainFrame> frames;
    const StackEnd end = read_unwound_chain(thread.chain, frames, pass_.options.own_frames);
    const TaskState& task = reader_.task_at(thread.pid, thread.tid, thread.seen_ns).state;
    const bool lacked_registers = is_cut(end) && end != StackEnd::TooDeep && !notes_.opening->has_all_registers;
    if (!frames.empty()) found.stack = reader_.stack(frames, lacked_registers ? StackEnd::Asleep : end, task);
    lives_.add_present(found, thread.seen_ns);
  }

  // These do not move the horizon, as they are not from a ring.
  void add_present_locks(std::span<const PresentThread> threads, std::span<const LockNotes::Wait> waits) {
    absl::flat_hash_map<u32, const PresentThread*> by_tid;
    for (const PresentThread& thread : threads) by_tid[thread.tid] = &thread;
    std::vector<ChainFrame> frames;
    for (const LockNotes::Wait& wait : waits) {
      const PresentThread* thread = by_tid[wait.tid];
      if (thread == nullptr) continue;
      read_unwound_chain(thread->chain, frames, RuntimesOwnFrames::Shown);
      const TaskState& task = reader_.task_at(thread->pid, thread->tid, thread->seen_ns).state;
      sorter_.add(wait.seen_ns, {.time_ns = wait.seen_ns,
                                 .tid = wait.tid,
                                 .kind = LifeEvent::Kind::AtLock,
                                 .cause = causes_.lock_at(thread->pid, wait.address, frames, task)});
      ++held_;
    }
  }

  void add_wake_up() {
    using enum LifeEvent::Kind;
    const std::optional<u32> woken = payload_word(sample_.raw, woken_field_);
    malformed_ += woken ? 0U : 1U;
    LifeEvent event{.time_ns = sample_.time_ns, .tid = woken.value_or(kNoTask), .kind = Woken};
    if (reader_.attr().sample_type & PERF_SAMPLE_CALLCHAIN) {
      if (!wants_wakers_) return horizon_.see(sample_.time_ns);
      event.kind = takes_user_frames(reader_.attr()) ? WakingByThread : Waking;
      event.cause = causes_.waker_of_sample(reader_);
    }
    hold(event);
  }

  void add_spell(Spell spell) {
    if (within_ == nullptr) return counter_.add_spell(spell);
    within_->clip(spell.tid, {spell.from_ns, spell.to_ns}, [&](ThreadIntervals::Interval part) {
      spell.from_ns = part.from_ns;
      spell.to_ns = part.to_ns;
      counter_.add_spell(spell);
    });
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

  void weigh(Record /*record*/) override {
    if (is_bpf_output(reader_.attr())) return;
    if (wall_events_[reader_.event()] == kNotWall) {
      ++malformed_;
      return;
    }
    const Sample& sample = reader_.sample();
    if (reader_.attr().type == PERF_TYPE_TRACEPOINT) return add_wake_up();
    if (sample.tid == 0 || sample.tid == kNoTask) return horizon_.see(sample.time_ns);
    const bool on_cpu = is_clock(reader_.attr());
    LifeEvent event{sample.time_ns,
                    wall_events_[reader_.event()],
                    sample.pid,
                    sample.tid,
                    sample.cpu,
                    reader_.cgroup(sample.cgroup),
                    reader_.stack(),
                    0,
                    on_cpu ? LifeEvent::Kind::Sampled : LifeEvent::Kind::Leaving};
    if (!on_cpu) event.cause = causes_.lock_of_sample(reader_, event.stack);
    if (on_cpu && (within_ == nullptr || within_->contains(sample.tid, sample.time_ns)))
      counter_.add_sample(event, sample.period);
    hold(event);
  }

  void add_other(Record record) override {
    if (record.type() == kRecordFinishedRound) {
      horizon_.finish_round();
      release(horizon_.settled_ns());
    }
    if (record.type() >= kFirstToolRecord) return;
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

  const Recording& recording_;
  const EventTable& events_ = recording_.events();
  Profile& profile_;
  const WallNotes& notes_;
  const ThreadIntervals* const within_;
  const TimeRange window_;
  std::vector<u32> wall_events_;  // by the recording's event
  std::vector<u32> clocks_;       // the other way
  const bool wants_wakers_;
  WaitCauses causes_;
  WallCounter counter_;
  ThreadLives lives_;

  const std::optional<size_t> woken_field_ = find_woken_field(recording_);
  std::vector<Profile::Entry> entries_;

  RoundHorizon horizon_;
  RoundSorter<LifeEvent> sorter_;
  std::vector<LifeEvent> released_;
  size_t held_ = 0;
  bool unsorted_ = false;
};

void mark_moments(StateMarker& marker, std::vector<WallMoment>& moments) {
  size_t kept = 0;
  for (const WallMoment& moment : moments) {
    Profile::Entry entry{.thread = moment.thread, .stack = moment.stack, .state = moment.state};
    if (moment.is_sample() || marker.mark(entry))
      moments[kept++] = {moment.from_ns, moment.to_ns, entry.thread, entry.stack, entry.state};
  }
  moments.resize(kept);
}

void explain_unknown_time(Profile& profile) {
  u64 all_ns = 0;
  u64 unknown_ns = 0;
  for (const Profile::Entry& entry : profile.entries) {
    if (profile.events[entry.event].wall) all_ns += entry.weight.period;
    if (entry.state == ThreadState::Unknown) unknown_ns += entry.weight.period;
  }
  const bool lacks_records = profile.lost.samples != 0 || profile.lost.side_band != 0 || !profile.damage.empty();
  if (unknown_ns == 0 || (!lacks_records && unknown_ns < all_ns / 50)) return;
  profile.notices.push_back(
      {fmt::format("{:.1f}% of the wall time is in an unknown state: {}",
                   std::max(0.1, 100 * static_cast<double>(unknown_ns) / static_cast<double>(all_ns)),
                   lacks_records ? "where records are missing, no wait is taken to have gone on"
                                 : "threads left the cgroup, or woke before prof had first looked at them"),
       profile.lost.samples != 0 ? remedy_for_lost_samples(profile.lost) : ""});
}

}  // namespace

bool records_wall_time(const Recording& recording) {
  return std::ranges::count(recording.attachments(), AttachmentKind::Wall, &Attachment::kind) != 0;
}

bool records_wakers(const Recording& recording) {
  return records_wall_time(recording) &&
         std::ranges::count(recording.events().all(), kWakingEvent, &RecordedEvent::name) != 0;
}

Result<Profile> load_wall_profile(Scan& scan, WakerStacks* wakers, std::vector<WallMoment>* moments,
                                  const WallScope& scope) {
  const WallNotes notes = decode_wall_notes(scan.recording().attachments());
  const LockNotes locks = decode_lock_notes(scan.recording().attachments());
  const bool wants_wakers = wakers != nullptr;
  WaitCauses::Tables causes;
  std::vector<Profile::Entry> stackless;
  PROF_TRY(scan.run([&]() -> Status {
    SwitchGaps gaps = PROF_TRY(find_switch_gaps(scan.recording(), notes));
    std::deque<WallReader> readers;
    PROF_TRY(scan.read(readers, 1, scan, notes, gaps, locks, wants_wakers, moments, scope));
    causes = readers[0].take_causes();
    stackless = std::move(readers[0].stackless);
    return scope.count_more ? scope.count_more() : Status();
  }));
  Profile& profile = scan.profile;
  StateMarker marker(profile);
  CauseNamer namer(profile, scan.tables(), std::move(causes), wakers);
  std::vector<Profile::Entry> entries = std::exchange(profile.entries, {});
  entries.insert(entries.end(), stackless.begin(), stackless.end());
  for (Profile::Entry& entry : entries) {
    const bool sampled = entry.state == ThreadState::Running && entry.stack != kNoWaitStack;
    const Profile::Entry unmarked = entry;
    if (!sampled && !marker.mark(entry)) continue;
    if (unmarked.state == ThreadState::Blocked) namer.name(entry, unmarked.stack);
    profile.entries.push_back(entry);
  }
  sum_event_totals(profile);
  if (moments != nullptr) mark_moments(marker, *moments);
  explain_unknown_time(profile);
  return std::move(profile);
}

}  // namespace prof
