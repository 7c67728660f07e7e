#include "recorder/wall_watch.h"

#include <set>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "host/processes.h"
#include "host/thread_wait.h"
#include "process/chain.h"
#include "recorder/waiting_stacks.h"
#include "symbols/kallsyms.h"

namespace prof {
namespace {

constexpr size_t kFewestUnexplainedToTell = 4;

// Of each cgroup's own threads, by tid.
std::map<u32, const Cgroup*> cgroups_by_thread(std::span<const Cgroup> cgroups) {
  std::map<u32, const Cgroup*> found;
  for (const Cgroup& cgroup : cgroups) {
    Result<std::string> tids = read_file(cgroup.directory + "/cgroup.threads");
    if (!tids) tids = read_file(cgroup.directory + "/tasks");
    if (!tids) continue;
    for (const std::string_view tid : split_words(*tids)) found[static_cast<u32>(parse_u64(tid).value_or(0))] = &cgroup;
  }
  return found;
}

bool is_in_cgroup(const Cgroup& outer, const Cgroup* own) {
  return own != nullptr && (own->id == outer.id || is_within(own->path, outer.path));
}

std::vector<int> with_descendants(int pid, const Roots& roots) {
  std::multimap<int, int> children;
  for (const int other : list_processes(roots)) {
    if (const auto status = read_task_status(roots, other)) children.emplace(status->parent_pid, other);
  }
  std::vector<int> family{pid};
  for (size_t index = 0; index < family.size(); ++index) {
    while (const auto child = children.extract(family[index])) family.push_back(child.mapped());
  }
  return family;
}

// The kernel prints a thread's stack by name alone.
class KernelAddresses {
 public:
  KernelAddresses(std::span<const std::vector<NamedAddress>> stacks, const Roots& roots)
      : text_(read_file(roots.proc + "/kallsyms").value_or("")), symbols_(text_) {
    for (const std::vector<NamedAddress>& stack : stacks) {
      for (const NamedAddress& frame : stack) starts_.try_emplace(frame.symbol);
    }
    for (const std::string_view line : split(text_, '\n')) {
      const size_t space = line.find(' ');
      if (space == std::string_view::npos || space + 3 >= line.size()) continue;
      const std::string_view name = line.substr(space + 3);
      if (const auto wanted = starts_.find(name.substr(0, name.find('\t'))); wanted != starts_.end())
        wanted->second.push_back(parse_u64(line.substr(0, space), 16).value_or(0));
    }
  }

  // Several functions may have one name, and any that is long enough gives it back. Each frame is a return address,
  // but the first of a chain is not taken for one.
  std::vector<u64> chain_of(std::span<const NamedAddress> stack) const {
    std::vector<u64> chain;
    for (const NamedAddress& frame : stack) {
      for (const u64 start : starts_.at(frame.symbol)) {
        const u64 call = start + std::max<u64>(frame.offset, 1) - 1;
        const std::optional<Kallsyms::Match> match = symbols_.find(call);
        if (!match || match->symbol.start != start) continue;
        chain.push_back(chain.empty() ? call : call + 1);
        break;
      }
    }
    if (!chain.empty()) chain.insert(chain.begin(), PERF_CONTEXT_KERNEL);
    return chain;
  }

 private:
  const std::string text_;
  const Kallsyms symbols_;
  std::unordered_map<std::string_view, std::vector<u64>> starts_;
};

}  // namespace

WallWatch::WallWatch(Session& session, Tracker& tracker, const RecordOptions& options, const Roots& roots)
    : session_(session), tracker_(tracker), options_(options), roots_(roots), closing_{.start_ns = now_ns()} {
  // Loading takes a while, in which threads would wake unseen if the events were on.
  if (starts_with_command()) return;
  if (auto reader = SavedRegisterReader::load()) registers_.emplace(std::move(*reader));
}

bool WallWatch::starts_with_command() const {
  return session_.target.kind == Target::Kind::Launched && !options_.measurement.run.delayed();
}

std::vector<TargetThread> WallWatch::followed_threads() const {
  const Target& target = session_.target;
  if (target.kind == Target::Kind::CpuWide) return threads_of(list_processes(roots_), roots_);
  std::set<TargetThread> threads;
  const OpenEvent& clock = session_.events.events().front();
  for (const Counter& counter : clock.counters) {
    if (const auto thread = thread_of(counter.scope)) threads.insert(*thread);
  }
  if (clock.spec.attr.inherit) {
    const bool launched = target.kind == Target::Kind::Launched;
    const std::vector<int> processes = launched ? with_descendants(target.threads[0].pid, roots_) : target.processes;
    for (const TargetThread& thread : threads_of(processes, roots_)) threads.insert(thread);
  }
  return {threads.begin(), threads.end()};
}

std::vector<PresentThread> WallWatch::find_threads() const {
  const std::vector<OpenEvent>& events = session_.events.events();
  const bool tells_cgroups = events.front().spec.attr.sample_type & PERF_SAMPLE_CGROUP;
  const std::vector<Cgroup> cgroups = tells_cgroups ? list_every_cgroup(roots_) : std::vector<Cgroup>();
  std::map<u32, const Cgroup*> cgroup_of = cgroups_by_thread(cgroups);
  std::vector<PresentThread> found;
  for (const TargetThread& thread : followed_threads()) {
    const Cgroup* own = cgroup_of[static_cast<u32>(thread.tid)];
    for (u32 event = 0; event < events.size(); ++event) {
      const EventSpec& spec = events[event].spec;
      if (!is_clock(spec.attr) || (spec.cgroup && !is_in_cgroup(*spec.cgroup, own))) continue;
      found.push_back({event, static_cast<u32>(thread.pid), static_cast<u32>(thread.tid), own ? own->id : 0});
    }
  }
  return found;
}

// Drops those that have exited.
void WallWatch::read_stacks(WallOpening& opening) {
  std::vector<PresentThread>& threads = opening.threads;
  const std::optional<Architecture> architecture = find_architecture(session_.metadata.architecture);
  std::optional<WaitingStacks> stacks;
  if (architecture && options_.sampling.in_chains == SamplingOptions::Levels::Both)
    stacks.emplace(tracker_, *architecture, registers_ ? &*registers_ : nullptr, roots_, options_.sampling.clock);
  registers_.reset();
  opening.has_all_registers = stacks && stacks->has_all_registers();
  std::vector<std::vector<NamedAddress>> kernel_stacks;
  for (PresentThread& thread : std::exchange(threads, {})) {
    std::optional<ThreadWait> wait =
        read_thread_wait(roots_, static_cast<int>(thread.pid), static_cast<int>(thread.tid));
    if (!wait) continue;
    thread.seen_ns = now_ns();
    thread.blocked = wait->blocked;
    if (wait->user_pc != 0 && stacks) {
      stacks->unwind(thread, *wait);
      note_places(thread);
    }
    kernel_stacks.push_back(std::move(wait->kernel_stack));
    threads.push_back(std::move(thread));
  }
  if (session_.metadata.kernel_hidden || std::ranges::none_of(threads, &PresentThread::blocked)) return;
  const KernelAddresses addresses(kernel_stacks, roots_);
  std::set<u32> unexplained;
  for (size_t index = 0; index < threads.size(); ++index) {
    const std::vector<u64> kernel = addresses.chain_of(kernel_stacks[index]);
    threads[index].chain.insert(threads[index].chain.begin(), kernel.begin(), kernel.end());
    if (kernel.empty() && threads[index].blocked) unexplained.insert(threads[index].tid);
  }
  // One that wakes while it is being read has no stack either.
  if (unexplained.size() >= kFewestUnexplainedToTell || unexplained.size() == threads.size()) {
    notices_.push_back(make_notice(NoticeKind::WaitsUnexplained, {unexplained.size()}));
  }
  for (const PresentThread& thread : threads) note_places(thread);
}

void WallWatch::note_places(const PresentThread& thread) {
  std::vector<ChainFrame> frames;
  read_unwound_chain(thread.chain, frames, RuntimesOwnFrames::Shown);
  const Tracker::View model(tracker_);
  const TaskState task = model->at(thread.pid, thread.tid, thread.seen_ns);
  for (const ChainFrame& frame : frames) {
    const Place place = frame.place(task);
    if (place.image == ImageTable::kUnmapped) continue;
    places_[place.image].push_back(place.offset);
    tracker_.note_places(model, {&place, 1}, thread.seen_ns);
  }
}

std::vector<Attachment> WallWatch::begin() {
  begun_ = true;
  if (starts_with_command()) return {encode_wall_notes(WallOpening{closing_.start_ns})};
  closing_.start_ns = now_ns();
  WallOpening opening{closing_.start_ns, find_threads()};
  read_stacks(opening);
  return {encode_wall_notes(opening)};
}

void WallWatch::end() {
  const std::vector<OpenEvent>& events = session_.events.events();
  const auto has_cgroup = [](const OpenEvent& event) { return is_clock(event.spec.attr) && event.spec.cgroup; };
  if (std::ranges::any_of(events, has_cgroup)) {
    const std::vector<Cgroup> cgroups = list_every_cgroup(roots_);
    const std::map<u32, const Cgroup*> cgroup_of = cgroups_by_thread(cgroups);
    for (u32 event = 0; event < events.size(); ++event) {
      const std::optional<Cgroup>& cgroup = events[event].spec.cgroup;
      if (!cgroup || !has_cgroup(events[event])) continue;
      std::vector<u32>& members = closing_.members[event];
      for (const auto& [tid, own] : cgroup_of) {
        if (is_in_cgroup(*cgroup, own)) members.push_back(tid);
      }
    }
  }
  closing_.end_ns = now_ns();
  if (!begun_) closing_.start_ns = closing_.end_ns;
}

std::vector<Attachment> WallWatch::finish(UsedPlaces& used, std::optional<TimeRange>& times) {
  for (const auto& [image, more] : places_) {
    std::vector<u64>& offsets = used[image];
    offsets.insert(offsets.end(), more.begin(), more.end());
    std::sort(offsets.begin(), offsets.end());
    offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  }
  widen(times, closing_.start_ns);
  widen(times, closing_.end_ns);
  for (const OpenEvent& event : session_.events.events()) {
    if (event.spec.tracking) continue;
    for (const Counter& counter : event.counters) {
      if (const u64 lost = session_.events.read(event, counter).value_or(CounterValue()).lost; lost != 0)
        closing_.lost_by_cpu[static_cast<u32>(cpu_of(counter.scope).value_or(0))] += lost;
    }
  }
  return {encode_wall_notes(closing_)};
}

}  // namespace prof
