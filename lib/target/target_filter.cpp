#include "target/target_filter.h"

#include <mutex>

#include "base/units.h"
#include "host/processes.h"
#include "target/wake_up_sieve.h"

namespace prof {
namespace {

constexpr size_t kMostHeldBackBytes = size_t{64} << 10;
constexpr u64 kRoundsBetweenSweeps = 5;

bool has_event_of_whole_machine(const Session& session) {
  const auto is_root = [](const Cgroup& cgroup) { return cgroup.path == "/"; };
  return session.target.kind == Target::Kind::CpuWide &&
         (session.cgroups.empty() || std::ranges::any_of(session.cgroups, is_root));
}

// Whatever ran when the kernel wrote of a loss or a throttling has its ids in that record.
void append_without_task(const Attr& attr, Record record, Buffer& out) {
  Encoder(out).bytes(record.bytes());
  if (record.body().size() >= sample_id_size(attr)) store(&out[out.size() - sample_id_size(attr)], u64{0});
}

bool is_of_no_task(Record record) {
  const u32 type = record.type();
  return type == PERF_RECORD_LOST || type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE ||
         type == PERF_RECORD_KSYMBOL;
}

}  // namespace

class TargetFilter::SideBandStage : public PassingStage {
 public:
  SideBandStage(TargetFilter& filter, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), filter_(filter) {
    filter.next_ = next.get();
  }

  Status consume(Bytes records) override {
    const std::lock_guard lock(filter_.mutex_);
    return filter_.take_side_band(records);
  }

  Status flush() override {
    const std::lock_guard lock(filter_.mutex_);
    return next->flush();
  }

 private:
  TargetFilter& filter_;
};

class TargetFilter::SampleStage : public PassingStage {
 public:
  SampleStage(TargetFilter& filter, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), filter_(filter), events_(filter.session_.opened) {}

  Status consume(Bytes records) override {
    parse(records);
    std::shared_lock lock(filter_.mutex_);
    if (std::ranges::any_of(seen_, [&](const Seen& seen) { return is_news(seen); })) {
      lock.unlock();
      PROF_TRY(take_news());
      lock.lock();
    }
    kept_.clear();
    for (const Seen& seen : seen_) keep(seen);
    lock.unlock();
    return kept_.empty() ? Status() : next->consume(kept_);
  }

 private:
  struct Seen {
    Record record;
    std::optional<size_t> event;  // of a sample
    u32 pid = 0;
    u32 tid = 0;
    u64 time_ns = 0;
    u64 cgroup = 0;
  };

  void parse(Bytes records) {
    seen_.clear();
    for (const Record record : Records(records)) {
      Seen& seen = seen_.emplace_back(Seen{record});
      const std::optional<size_t> event = record.type() == PERF_RECORD_SAMPLE ? events_.find(record) : std::nullopt;
      if (!event || !parse_sample(events_[*event].attr, record, sample_)) continue;
      seen = {record, event, sample_.pid, sample_.tid, sample_.time_ns, sample_.cgroup};
    }
  }

  bool is_of_cgroup(const Seen& seen) const { return seen.event && filter_.cgroups_ && !wake_ups_.covers(*seen.event); }
  bool is_shared_out(const Seen& seen) const { return filter_.session_.by_cpu.covers(*seen.event); }
  // Before Linux 5.7 a sample does not name its cgroup, but then the kernel has chosen it by that.
  bool is_inside(const Seen& seen) const {
    const TargetCgroups::Known* cgroup = filter_.cgroups_->find(seen.cgroup);
    return !is_shared_out(seen) || (cgroup != nullptr && !cgroup->inside.empty());
  }
  bool needs_cgroup(const Seen& seen) const {
    if (!is_of_cgroup(seen) || seen.cgroup == 0) return false;
    const TargetCgroups::Known* cgroup = filter_.cgroups_->find(seen.cgroup);
    return cgroup == nullptr || (!cgroup->inside.empty() && !cgroup->described);
  }
  bool is_stranger(const Seen& seen) const {
    return seen.pid != kNoTask && seen.pid != filter_.unlaunched_ &&
           !filter_.members_.has_process_since(seen.pid, seen.time_ns);
  }
  bool needs_admission(const Seen& seen) const {
    return is_of_cgroup(seen) && !filter_.everything_ && seen.pid != 0 && is_inside(seen) && is_stranger(seen);
  }
  bool needs_refusal(const Seen& seen) const {
    const std::optional<Gate>& gate = filter_.session_.by_cpu.gate;
    return seen.event && gate && !filter_.cgroups_ && is_shared_out(seen) && is_stranger(seen) &&
           !gate->refused().contains(seen.pid);
  }
  bool is_news(const Seen& seen) const { return needs_cgroup(seen) || needs_admission(seen) || needs_refusal(seen); }

  Status take_news() {
    const std::lock_guard lock(filter_.mutex_);
    std::optional<Gate>& gate = filter_.session_.by_cpu.gate;
    for (const Seen& seen : seen_) {
      if (needs_cgroup(seen)) filter_.admit_cgroup(seen.cgroup);
      if (needs_admission(seen)) filter_.admit_sampled(seen.pid, seen.tid, seen.time_ns);
      if (gate && needs_refusal(seen)) gate->refuse(seen.pid);
    }
    return filter_.pass_on(true);
  }

  void keep(const Seen& seen) {
    if (!seen.event) {
      // Switches are recorded only by events that the kernel keeps to the target.
      if (is_of_no_task(seen.record)) return append_without_task(filter_.side_band().attr, seen.record, kept_);
    } else if (wake_ups_.covers(*seen.event)) {
      if (!filter_.everything_) return wake_ups_.append_if_kept(seen.record, *seen.event, filter_.members_, kept_);
    } else if (is_shared_out(seen)) {
      if (filter_.cgroups_) return share_out(seen, *seen.event);
      if (!filter_.members_.has(seen.pid, seen.tid, seen.time_ns)) return;
    }
    Encoder(kept_).bytes(seen.record.bytes());
  }

  // Once for each stored event whose cgroup the sample is in. A sample begins with its event's id.
  void share_out(const Seen& seen, size_t event) {
    const TargetCgroups::Known* cgroup = filter_.cgroups_->find(seen.cgroup);
    if (cgroup == nullptr || seen.tid == kNoTask) return;
    const std::vector<size_t>& sources = filter_.session_.by_cpu.sources;
    for (const size_t stored : cgroup->inside) {
      if (sources[stored] != sources[event]) continue;
      Encoder(kept_).bytes(seen.record.bytes());
      if (stored != event) store(&kept_[kept_.size() - seen.record.body().size()], events_[stored].ids.front());
    }
  }

  TargetFilter& filter_;
  const EventTable& events_;
  WakeUpSieve wake_ups_{filter_.session_};
  Sample sample_;
  std::vector<Seen> seen_;
  Buffer kept_;
};

bool TargetFilter::is_needed(const Session& session) {
  if (!session.by_cpu.sources.empty()) return true;
  const auto sees_machine = [](const OpenEvent& event) { return event.spec.whole_machine; };
  return !has_event_of_whole_machine(session) && std::ranges::any_of(session.events.events(), sees_machine);
}

TargetFilter::TargetFilter(Session& session, const Roots& roots)
    : session_(session),
      roots_(roots),
      everything_(has_event_of_whole_machine(session)),
      members_(session.target.kind == Target::Kind::CpuWide ||
               (session.target.inherit && session.target.samples_inherit)),
      round_end_ns_(now_ns()),
      horizon_ns_(round_end_ns_) {
  if (session.target.kind != Target::Kind::CpuWide) return;
  // One for each stored event, so that a cgroup's targets are events.
  std::vector<std::string> paths;
  for (const RecordedEvent& event : std::span(session.opened.all()).first(session.opened.size() - 1)) {
    if (everything_ || !event.cgroup.empty()) paths.push_back(event.cgroup.empty() ? "/" : event.cgroup);
  }
  // The BPF program behind an event may keep to the cgroups, in place of the kernel or this filter.
  if (paths.empty()) std::ranges::transform(session.cgroups, std::back_inserter(paths), &Cgroup::path);
  cgroups_.emplace(std::move(paths), roots);
}

std::unique_ptr<RecordConsumer> TargetFilter::make_stage(RingFamily family, std::unique_ptr<RecordConsumer> next) {
  if (family == kSideBandRings) return std::make_unique<SideBandStage>(*this, std::move(next));
  return std::make_unique<SampleStage>(*this, std::move(next));
}

Residents TargetFilter::begin() {
  const std::lock_guard lock(mutex_);
  const Target& target = session_.target;
  std::optional<Gate>& gate = session_.by_cpu.gate;
  Residents residents = residents_of(target, roots_);
  std::vector<int> whole;
  if (cgroups_) {
    residents.cgroups = cgroups_->look();
    if (!everything_) whole = residents.processes = cgroups_->processes_in(*residents.cgroups);
    for (const Cgroup& cgroup : *residents.cgroups) cgroups_->resolve(cgroup.id).described = true;
    for (const auto& [id, cgroup] : cgroups_->all()) {
      if (gate && cgroup.inside.empty()) gate->refuse(id);
    }
  } else if (target.kind == Target::Kind::Launched) {
    unlaunched_ = target.threads.front().pid;
  } else {
    for (const TargetThread& thread : target.threads) members_.add_thread(thread.pid, thread.tid, 0);
    if (target.inherit) whole = target.processes;
  }
  for (const int pid : whole) members_.add_process(pid, 0);
  for (const TargetThread& thread : threads_of(whole, roots_)) members_.add_thread(thread.pid, thread.tid, 0);
  if (!cgroups_) running_at_start_ = list_processes(roots_);
  if (!gate || cgroups_) return residents;
  gate->refuse(0);
  for (const int pid : running_at_start_) {
    if (static_cast<u32>(pid) != unlaunched_ && !members_.has_process_since(pid, 0)) gate->refuse(pid);
  }
  return residents;
}

Status TargetFilter::take_side_band(Bytes records) {
  checked_.clear();
  const auto time_of = [&](Record record) { return parse_sample_id(side_band().attr, record).time_ns; };
  for (const Record record : Records(records)) newest_ns_ = std::max(newest_ns_, time_of(record));
  // The kernel keeps a side band of tasks to the target, and its records are only learnt from.
  const bool keeps_all = everything_ || !session_.events.events().back().spec.whole_machine;
  for (const Record record : Records(records)) {
    if (!take(record, time_of(record)) && !keeps_all) continue;
    is_of_no_task(record) ? append_without_task(side_band().attr, record, kept_) : Encoder(kept_).bytes(record.bytes());
  }
  return pass_on(false);
}

Status TargetFilter::pass_on(bool flush) {
  if (kept_.empty()) return {};
  const Status consumed = next_->consume(kept_);
  kept_.clear();
  return consumed && flush ? next_->flush() : consumed;
}

// True to keep it.
bool TargetFilter::take(Record record, u64 time_ns) {
  const Sideband parsed = parse_sideband(record).value_or(OtherRecord());
  if (const auto* cgroup = std::get_if<CgroupRecord>(&parsed); cgroup != nullptr && cgroups_) {
    if (cgroups_->learn(*cgroup)) admit_cgroup(cgroup->id);
    return false;
  }
  if (everything_) return true;
  if (std::holds_alternative<LostRecord>(parsed)) {
    if (unlaunched_) take_exec(*unlaunched_, time_ns);
    if (!std::exchange(records_lost_, true)) find_missed_members();
  }

  u32 pid = 0;
  bool member = true;
  if (const auto* task = std::get_if<TaskRecord>(&parsed)) {
    pid = task->pid;
    if (!task->exit) check_still_inside(task->parent_pid, time_ns);
    member = take_task(*task, time_ns);
  } else if (const auto* comm = std::get_if<CommRecord>(&parsed)) {
    pid = comm->pid;
    comm->exec ? take_exec(pid, time_ns) : check_still_inside(pid, time_ns);
    member = members_.has(pid, comm->tid, time_ns);
  } else if (const auto* map = std::get_if<MapRecord>(&parsed)) {
    pid = map->pid;
    check_still_inside(pid, time_ns);
    member = members_.has_process(pid, time_ns);
  }
  if (!member) hold_back(pid, record);
  return member;
}

bool TargetFilter::take_task(const TaskRecord& task, u64 time_ns) {
  const bool member = members_.follow(task, time_ns);
  if (task.pid != task.tid) return member;
  if (task.exit) {
    const auto outsider = outsiders_.find(task.pid);
    return member || (outsider != outsiders_.end() && outsider->second.stored);
  }
  if (cgroups_) {
    outsiders_.erase(task.pid);
    if (!member && task.pid != 0) outsiders_[task.pid] = {time_ns, task.parent_pid};
  } else if (std::optional<Gate>& gate = session_.by_cpu.gate) {
    member ? gate->allow(task.pid) : gate->refuse(task.pid);
  }
  return member;
}

// Whichever thread calls exec takes the first one's id.
void TargetFilter::take_exec(u32 pid, u64 time_ns) {
  if (pid == unlaunched_) {
    unlaunched_.reset();
    return session_.target.inherit ? members_.add_process(pid, time_ns) : members_.add_thread(pid, pid, time_ns);
  }
  const bool member = members_.has_process(pid, time_ns);
  if (!cgroups_ || pid == 0) return;
  if (cgroups_->holds(pid).value_or(member)) {
    if (!member) admit_as_held(pid);
    return members_.add_process(pid, time_ns);
  }
  members_.remove(pid, time_ns);
  Outsider& outsider = outsiders_[pid];
  outsider = {.born_ns = time_ns, .complete = true, .stored = member || outsider.stored};
}

// It may have left after the record was written. Its next sample from inside, if there is one, then admits it again.
void TargetFilter::check_still_inside(u32 pid, u64 time_ns) {
  if (!cgroups_ || !members_.has_process(pid, time_ns) || !checked_.insert(pid).second) return;
  if (cgroups_->holds(pid).value_or(true)) return;
  // In a threaded cgroup, the first thread does not speak for the others.
  const std::vector<int> threads = list_threads(roots_, static_cast<int>(pid));
  if (std::ranges::any_of(threads, [&](int tid) { return cgroups_->holds(tid).value_or(false); })) return;
  for (const int tid : threads) members_.remove(tid, time_ns);
  members_.remove(pid, time_ns);
  outsiders_[pid] = {.born_ns = time_ns, .complete = true, .stored = true};
}

bool TargetFilter::has_process(int pid) {
  const std::shared_lock lock(mutex_);
  return members_.has_process_since(pid, now_ns());
}

void TargetFilter::hold_back(u32 pid, Record record) {
  const auto found = outsiders_.find(pid);
  if (found == outsiders_.end() || !found->second.complete) return;
  Encoder(found->second.records).bytes(record.bytes());
  if (found->second.records.size() > kMostHeldBackBytes)
    found->second = {.born_ns = found->second.born_ns, .stored = found->second.stored};
}

// False if what was held back does not describe the process, which then has at most the name that it was forked with.
bool TargetFilter::admit_as_held(u32 pid) {
  const auto node = outsiders_.extract(pid);
  if (!node) return false;
  const Outsider& outsider = node.mapped();
  const u64 since_ns = std::max(outsider.born_ns, horizon_ns_);
  const Attr& attr = side_band().attr;
  members_.add_process(pid, since_ns);
  const auto parent = static_cast<int>(outsider.parent);
  if (const std::optional<std::string> name = parent != 0 ? read_task_name(roots_, parent, parent) : std::nullopt) {
    encode_sideband(attr, CommRecord{pid, pid, *name, true},
                    {.pid = pid, .tid = pid, .time_ns = since_ns, .id = side_band().ids.front(), .cpu = 0}, kept_);
  }
  for (const Record record : Records(outsider.records)) replay(record, since_ns);
  return outsider.complete;
}

void TargetFilter::replay(Record record, u64 since_ns) {
  SampleId id = parse_sample_id(side_band().attr, record);
  id.time_ns = std::max(id.time_ns, since_ns);
  Sideband parsed = parse_sideband(record).value_or(OtherRecord());
  if (auto* task = std::get_if<TaskRecord>(&parsed)) members_.follow(*task, task->time_ns = id.time_ns);
  encode_sideband(side_band().attr, parsed, id, kept_);
}

// Of a process that has left again by now, only what came before the sample is stored.
void TargetFilter::admit_sampled(u32 pid, u32 tid, u64 time_ns) {
  if (!cgroups_ || cgroups_->holds(tid).value_or(true)) return admit(pid);
  Outsider& outsider = outsiders_[pid];
  const u64 since_ns = std::max(outsider.born_ns, horizon_ns_);
  if (!outsider.complete) describe_process(side_band(), static_cast<int>(pid), since_ns, roots_, kept_);
  outsider.complete = outsider.stored = true;
  const Buffer held = std::exchange(outsider.records, {});
  for (const Record record : Records(held)) {
    const bool earlier = parse_sample_id(side_band().attr, record).time_ns <= time_ns;
    earlier ? replay(record, since_ns) : Encoder(outsider.records).bytes(record.bytes());
  }
}

// For a process that has samples, or may have, from before now.
void TargetFilter::admit(u32 pid) {
  const auto outsider = outsiders_.find(pid);
  const u64 since_ns = std::max(outsider == outsiders_.end() ? 0 : outsider->second.born_ns, horizon_ns_);
  if (!admit_as_held(pid)) describe_process(side_band(), static_cast<int>(pid), since_ns, roots_, kept_);
  members_.add_process(pid, since_ns);
  for (const int tid : list_threads(roots_, static_cast<int>(pid))) members_.add_thread(pid, tid, since_ns);
  // Its EXIT may have passed already.
  members_.follow({.exit = true, .pid = pid, .tid = pid}, since_ns);
  if (session_.by_cpu.gate && !cgroups_) session_.by_cpu.gate->allow(pid);
}

void TargetFilter::admit_cgroup(u64 id) {
  if (!cgroups_) return;
  TargetCgroups::Known& cgroup = cgroups_->resolve(id);
  if (cgroup.inside.empty()) {
    if (session_.by_cpu.gate) session_.by_cpu.gate->refuse(id);
  } else if (!std::exchange(cgroup.described, true) && !cgroup.path.empty()) {
    encode_sideband(side_band().attr, CgroupRecord{id, cgroup.path},
                    {.pid = 0, .tid = 0, .time_ns = horizon_ns_, .id = side_band().ids.front(), .cpu = 0}, kept_);
  }
}

// Those whose fork was among lost records, or that have moved into a cgroup of which there are no samples to say so.
void TargetFilter::find_missed_members() {
  if (cgroups_) {
    for (const int pid : cgroups_->processes_in(cgroups_->look())) {
      if (!members_.has_process_since(pid, newest_ns_)) admit(pid);
    }
    return;
  }
  if (!session_.target.inherit || !session_.target.samples_inherit) return;
  std::vector<std::pair<u32, u32>> parents;
  for (const int pid : list_processes(roots_)) {
    if (std::ranges::binary_search(running_at_start_, pid) || members_.has_process_since(pid, newest_ns_)) continue;
    if (const auto status = read_task_status(roots_, pid)) parents.emplace_back(pid, status->parent_pid);
  }
  for (size_t before = 0; std::exchange(before, parents.size()) != parents.size();) {
    std::erase_if(parents, [&](const auto& child) {
      if (!members_.has(child.second, child.second, newest_ns_)) return false;
      admit(child.first);
      return true;
    });
  }
}

void TargetFilter::forget_gone_outsiders(u64 now_ns) {
  absl::erase_if(outsiders_, [&](auto& entry) {
    u64& gone_ns = entry.second.gone_ns;
    if (gone_ns == 0 && is_reaped(entry.first)) gone_ns = now_ns;
    return gone_ns != 0 && gone_ns < horizon_ns_;
  });
  std::optional<Gate>& gate = session_.by_cpu.gate;
  std::vector<u64> gone = cgroups_ ? cgroups_->forget_removed(horizon_ns_, now_ns) : std::vector<u64>();
  if (!gate) return;
  if (!cgroups_)
    std::ranges::copy_if(gate->refused(), std::back_inserter(gone),
                         [](u64 pid) { return is_reaped(static_cast<u32>(pid)); });
  for (const u64 key : gone) gate->allow(key);
}

u64 TargetFilter::now_ns() const {
  return side_band().attr.use_clockid ? clock_ns(side_band().attr.clockid) : newest_ns_;
}

Status TargetFilter::finish_round() {
  const std::lock_guard lock(mutex_);
  const u64 now_ns = this->now_ns();
  const bool lost = std::exchange(records_lost_, false);
  if (lost) members_.doubt_all(now_ns);
  if (lost || (session_.trace && cgroups_ && !everything_)) find_missed_members();
  PROF_TRY(pass_on(true));
  horizon_ns_ = std::exchange(round_end_ns_, now_ns);
  members_.forget_exited(horizon_ns_, now_ns, is_reaped);
  if (++rounds_ % kRoundsBetweenSweeps == 0) forget_gone_outsiders(now_ns);
  return {};
}

}  // namespace prof
