// A probe for every process is exact across fork and exec, but traps whoever runs the file. So it is kept for files
// that only the target maps. Any other file is probed process by process, and a new process runs without until prof is
// there.
#include "hooks/hooks.h"

#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <set>

#include "base/file.h"
#include "base/units.h"
#include "hooks/files_of_outsiders.h"
#include "hooks/membership.h"
#include "hooks/uprobes.h"
#include "host/processes.h"
#include "host/task_stat.h"

namespace prof {
namespace {

constexpr size_t kMostHookedFiles = 1024;
// Each hit in a file walks the probes of all its processes, including those that wait to be closed.
constexpr size_t kMostHookedProcesses = 2048;
constexpr size_t kMostHandovers = 16'384;
constexpr u64 kHooksRoundNs = 100 * kNsPerMs;

struct HookSwitches {
  u8 is_on;
  u8 outsider_seen[kMostHookedFiles];
  u8 is_narrowing[kMostHookedFiles];
};

using MappedFileId = std::pair<u64, u64>;  // device and inode

struct HookedFile {
  MappedFileId id;
  std::string path;
  bool is_narrow = false;
  std::vector<Fd> wide_probes;
};

// One action at sites of one file.
struct Hook {
  size_t file;
  std::vector<Site> sites;
  Hooks::Moment moment;
  u64 cost_ns;
  Hooks::Action action;
  Fd narrow_program;  // for links
};

struct HookedProcess {
  int anchor = 0;
  std::set<size_t> hooks;
  std::vector<Fd> probes;
};

std::optional<int> first_live_thread(const Roots& roots, int pid) {
  constexpr u64 kIsExiting = 4;  // PF_EXITING, which comes before the task is a zombie
  const auto is_live = [&](int tid) {
    const std::string line = read_file(fmt::format("{}/{}/task/{}/stat", roots.proc, pid, tid)).value_or("");
    const TaskStat stat(line);
    return !stat.has_exited() && (stat[TaskStat::kFlags] & kIsExiting) == 0;
  };
  if (is_live(pid)) return pid;
  for (const int tid : list_threads(roots, pid)) {
    if (is_live(tid)) return tid;
  }
  return std::nullopt;
}

}  // namespace

struct Hooks::State {
  Kernel& kernel;
  Roots roots;
  SharedValue shared;
  std::unique_ptr<Membership> members;
  Fd hits;
  Fd handovers;
  bool has_links = false;

  std::vector<HookedFile> files;
  std::vector<Hook> hooks;
  std::map<int, HookedProcess> processes;
  std::vector<Fd> tracepoints;
  std::optional<FilesOfOutsiders> files_of_outsiders;

  std::vector<Fd> to_close;
  size_t processes_to_close = 0;
  std::future<void> closing;
  u64 next_round_ns = 0;
  std::vector<Membership::News> unheard;
  u64 late = 0;
  std::set<int> missed;  // late too, but each may be so many times
  std::optional<Error> first_refusal;
  bool is_removed = false;
  std::vector<Notice> notices;

  HookSwitches& switches() const { return *reinterpret_cast<HookSwitches*>(shared.memory.bytes().data()); }
  bool has_narrow_files() const { return std::ranges::any_of(files, &HookedFile::is_narrow); }
  void note_late(u64 count) { late += switches().is_on != 0 ? count : 0; }

  void jump_unless_set(bpf::Assembler& code, size_t offset, bpf::Label to) const {
    using namespace bpf;
    code.move_only_value(R1, shared.map);
    code.load(U8, R0, {R1, static_cast<i32>(offset)});
    code.jump_if(R0, If::Equal, 0, to);
  }

  void count_hit(bpf::Assembler& code, u64 cost_ns, bpf::Label done) const {
    using namespace bpf;
    code.store(U32, {Fp, -4}, 0);
    code.look_up(hits, {Fp, -4}, done);
    // An estimate can bear the rare lost addition.
    for (const auto& [offset, amount] :
         {std::pair(offsetof(Hits, count), u64{1}), std::pair(offsetof(Hits, cost_ns), cost_ns)}) {
      code.load(U64, R1, {R0, static_cast<i32>(offset)});
      code.add(R1, static_cast<i32>(std::min(amount, kNsPerSecond)));
      code.store(U64, {R0, static_cast<i32>(offset)}, R1);
    }
  }

  void write_action(bpf::Assembler& code, u64 cost_ns, const Action& action, bpf::Label done) const {
    if (cost_ns != 0) count_hit(code, cost_ns, done);
    jump_unless_set(code, offsetof(HookSwitches, is_on), done);
    action(code, done);
  }

  // While a file is being narrowed, a hit may run both of a hook's programs. The narrow one is newer, so it runs first,
  // and leaves word for the wide one to do nothing.
  void write_handover(bpf::Assembler& code, size_t index, bool is_narrow, bpf::Label done) const {
    using namespace bpf;
    const Label act = code.label();
    jump_unless_set(code, offsetof(HookSwitches, is_narrowing) + hooks[index].file, act);
    code.call(BPF_FUNC_get_current_pid_tgid);
    code.store(U32, {Fp, -8}, R0);
    code.store(U32, {Fp, -4}, static_cast<i32>(index));
    if (is_narrow) {
      code.update(handovers, {Fp, -8}, {Fp, -8});
    } else {
      code.erase(handovers, {Fp, -8});
      code.jump_if(R0, If::Equal, 0, done);
    }
    code.bind(act);
  }

  void write_outsider_alarm(bpf::Assembler& code, size_t file, bpf::Label done) const {
    using namespace bpf;
    const Label first = code.label();
    const size_t seen = offsetof(HookSwitches, outsider_seen) + file;
    members->jump_unless_outsider(code, done);
    jump_unless_set(code, seen, first);
    code.jump(done);
    code.bind(first);
    code.store(U8, {R1, static_cast<i32>(seen)}, 1);
    members->write_news(code, Membership::News::Outsider, static_cast<i32>(file));
  }

  Result<Fd> load(size_t index, std::optional<TargetThread> anchor, bool for_link) const {
    using namespace bpf;
    const Hook& hook = hooks[index];
    Assembler code;
    const Label done = code.label();
    const Label stranger = code.label();
    code.move(R6, R1);
    if (anchor) {
      // The child of a vfork shares its parent's probes, beside its own.
      if (for_link) code.call(BPF_FUNC_get_attach_cookie);
      code.move(R7, for_link ? Operand(R0) : Operand(anchor->pid));
      members->write_ids(code);
      code.shift_right(R0, 32);
      code.jump_if(R0, If::NotEqual, R7, done);
    }
    members->jump_unless_member(code, stranger);
    write_handover(code, index, anchor.has_value(), done);
    write_action(code, hook.cost_ns, hook.action, done);
    code.bind(done);
    code.exit_with(0);
    code.bind(stranger);
    const Label end = code.label();
    count_hit(code, hook.cost_ns, end);
    if (!anchor && !members->is_whole_machine()) write_outsider_alarm(code, hook.file, end);
    code.bind(end);
    code.exit_with(0);
    return load_uprobe_program(code, for_link);
  }

  Status attach(size_t index, std::optional<TargetThread> anchor, std::vector<Fd>& into) {
    Hook& hook = hooks[index];
    const UprobeRequest request{hook.sites, hook.moment == Moment::AtReturn, anchor};
    if (!has_links || (anchor && anchor->tid != anchor->pid))
      return open_uprobe_events(request, PROF_TRY(load(index, anchor, false)), kernel, roots, into);
    Fd wide_program;
    Fd& program = anchor ? hook.narrow_program : wide_program;
    if (!program) program = PROF_TRY(load(index, anchor, true));
    into.push_back(PROF_TRY(link_uprobes(request, program)));
    return {};
  }

  // Gives the process whichever hooks of narrow files it lacks. One that has gone is no error.
  Status cover(int pid) {
    if (!processes.contains(pid)) {
      if (processes.size() + processes_to_close >= kMostHookedProcesses) {
        missed.insert(pid);
        return {};
      }
      const std::optional<int> anchor = first_live_thread(roots, pid);
      if (!anchor) return {};
      members->set_anchor(*anchor);
      processes[pid].anchor = *anchor;
    }
    HookedProcess& process = processes[pid];
    for (size_t index = 0; index < hooks.size(); ++index) {
      if (!files[hooks[index].file].is_narrow || !process.hooks.insert(index).second) continue;
      Status attached = attach(index, TargetThread{pid, process.anchor}, process.probes);
      if (attached) continue;
      if (attached.error().errno_value != ESRCH) return attached;
      release(pid);
      break;
    }
    return {};
  }

  // Once the run is under way, a process that cannot be probed is no reason to end it.
  void cover_or_miss(int pid) {
    const Status covered = cover(pid);
    if (covered) return;
    missed.insert(pid);
    if (!first_refusal) first_refusal = covered.error();
  }

  Status cover_all() {
    members->report_forks();
    for (const int pid : members->processes()) PROF_TRY(cover(pid));
    return {};
  }

  void release(int pid) {
    auto process = processes.extract(pid);
    if (!process) return;
    std::ranges::move(process.mapped().probes, std::back_inserter(to_close));
    ++processes_to_close;
  }

  // The old probes may still run for the process, so they must be gone before there are new ones.
  void move_anchor(int pid) {
    if (!has_narrow_files()) return;
    if (!first_live_thread(roots, pid)) return release(pid);
    if (auto process = processes.extract(pid)) close_together(std::move(process.mapped().probes));
    if (switches().is_on != 0) missed.insert(pid);
    cover_or_miss(pid);
  }

  void narrow(size_t file) {
    if (files[file].is_narrow) return;
    files[file].is_narrow = true;
    std::atomic_ref(switches().is_narrowing[file]) = 1;
    members->report_forks();
    for (const int pid : members->processes()) cover_or_miss(pid);
    close_together(std::exchange(files[file].wide_probes, {}));
    std::atomic_ref(switches().is_narrowing[file]) = 0;
  }

  // Processes enter and leave a cgroup without a fork, and news can be lost.
  void look_at_processes() {
    const std::vector<int> now = members->processes();
    std::vector<int> gone;
    for (const auto& [pid, process] : processes) {
      if (!std::ranges::binary_search(now, pid)) gone.push_back(pid);
    }
    for (const int pid : gone) {
      if (first_live_thread(roots, pid)) close_together(std::move(processes[pid].probes));
      release(pid);
    }
    for (const int pid : now) {
      if (processes.contains(pid)) continue;
      cover_or_miss(pid);
      note_late(processes.count(pid));
    }
  }

  // One that was exiting as it got its anchor sends no news.
  void release_reaped() {
    for (auto next = processes.begin(); next != processes.end();) {
      const int pid = (next++)->first;
      if (is_reaped(static_cast<u32>(pid))) release(pid);
    }
  }

  void hear(const Membership::News& news) {
    const int pid = static_cast<int>(news.id);
    switch (news.kind) {
      case Membership::News::Forked:
        note_late(1);
        return cover_or_miss(pid);
      case Membership::News::AnchorLeft:
        return move_anchor(pid);
      case Membership::News::Exited:
        return release(pid);
      case Membership::News::Outsider:
        return narrow(news.id);
    }
  }

  void close_in_background() {
    if (to_close.empty() || (closing.valid() && closing.wait_for(std::chrono::seconds(0)) != std::future_status::ready))
      return;
    processes_to_close = 0;
    closing = std::async(std::launch::async | std::launch::deferred, close_together, std::exchange(to_close, {}));
  }

  bool is_mapped_by_outsider(const ProbedFile& file) {
    if (members->is_whole_machine()) return false;
    if (!files_of_outsiders) files_of_outsiders.emplace(*members, roots);
    return files_of_outsiders->may_hold(file);
  }

  Result<size_t> index_of(const ProbedFile& file) {
    const MappedFileId id{file.device, file.inode};
    const size_t index = static_cast<size_t>(std::ranges::find(files, id, &HookedFile::id) - files.begin());
    if (index == kMostHookedFiles) return fail(fmt::format("cannot probe more than {} files", kMostHookedFiles));
    if (index == files.size()) files.push_back({id, file.path, is_mapped_by_outsider(file)});
    return index;
  }

  Notice describe_late() const {
    std::vector<std::string_view> paths;
    for (const HookedFile& file : files) {
      if (file.is_narrow) paths.push_back(file.path);
    }
    const u64 count = late + missed.size();
    return {
        fmt::format("{} {} for a while without the probes in {}, so some calls may be missing", count,
                    count == 1 ? "process ran" : "processes ran", fmt::join(paths, ", ")),
        "processes outside the target run that code too, so prof probes each new process only once it has started;\n"
        "for exact counts use -a, or give the target its own copy of the file"};
  }
};

Hooks::Hooks(std::unique_ptr<State> state) : state_(std::move(state)) {}
Hooks::~Hooks() { remove(); }

Result<std::unique_ptr<Hooks>> Hooks::open(const Target& target, std::span<const Cgroup> cgroups, Kernel& kernel,
                                           const Roots& roots) {
  // Its messages are not for prof's users.
  ::libbpf_set_print(nullptr);
  // Each process may take a descriptor for each hook.
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
  Result<SharedValue> shared = SharedValue::make("prof_switches", sizeof(HookSwitches));
  Result<std::unique_ptr<Membership>> members =
      shared ? Membership::open(target, cgroups, roots) : fail(shared.error());
  if (!members && members.error().errno_value == EPERM) {
    return fail_errno(EPERM, "cannot use probes",
                      ::geteuid() == 0 ? "they need CAP_SYS_ADMIN on the host, and a kernel that is not locked down"
                                       : "they need root; run prof with sudo");
  }
  if (!members) return fail_in("cannot use probes", members.error());
  auto state = std::make_unique<State>(State{kernel, roots, std::move(*shared), std::move(*members)});
  state->hits = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "prof_hits", sizeof(u32), sizeof(Hits), 1));
  state->handovers = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_HASH, "prof_handovers", sizeof(u64), 1, kMostHandovers));
  state->has_links = has_uprobe_links();
  return std::unique_ptr<Hooks>(new Hooks(std::move(state)));
}

Status Hooks::add(std::span<const Site> sites, Moment moment, u64 cost_ns, const Action& action) {
  State& state = *state_;
  std::map<size_t, std::map<u64, Site>> by_file;
  for (const Site& site : sites) by_file[PROF_TRY(state.index_of(*site.file))].emplace(site.offset, site);
  for (const auto& [file, by_offset] : by_file) {
    Hook& hook = state.hooks.emplace_back(Hook{file, {}, moment, cost_ns, action});
    for (const auto& [offset, site] : by_offset) hook.sites.push_back(site);
    HookedFile& hooked = state.files[file];
    PROF_TRY(hooked.is_narrow ? state.cover_all() : state.attach(state.hooks.size() - 1, {}, hooked.wide_probes));
  }
  return {};
}

Status Hooks::add_raw_tracepoint(const char* name, u64 cost_ns, const Action& action) {
  bpf::Assembler code;
  const bpf::Label done = code.label();
  code.move(bpf::R6, bpf::R1);
  state_->members->jump_unless_member(code, done);
  state_->write_action(code, cost_ns, action, done);
  code.bind(done);
  code.exit_with(0);
  state_->tracepoints.push_back(PROF_TRY(attach_to_raw_tracepoint(name, code)));
  return {};
}

Status Hooks::add_at_fork(const Action& action) {
  using namespace bpf;
  Assembler code;
  const Label done = code.label();
  code.move(R6, R1);
  state_->members->jump_unless_member(code, done);
  code.load(U64, R0, {R6, 8});
  state_->members->write_id_of_task(code);
  code.move(R7, R0);
  action(code, done);
  code.bind(done);
  code.exit_with(0);
  state_->tracepoints.push_back(PROF_TRY(attach_to_raw_tracepoint("sched_process_fork", code)));
  return {};
}

void Hooks::write_ids(bpf::Assembler& code) const { state_->members->write_ids(code); }

void Hooks::jump_unless_in_cgroup(bpf::Assembler& code, size_t cgroup, bpf::Label outside) const {
  state_->members->jump_unless_in_cgroup(code, cgroup, outside);
}

void Hooks::turn(bool on) {
  State& state = *state_;
  // Processes that started before it are probed in time. At the end, those that have not been heard of were late.
  if (on) static_cast<void>(keep_up());
  if (!on && state.switches().is_on != 0) {
    std::atomic_ref(state.switches().is_on) = 0;
    state.unheard = state.members->take_news();
    state.late +=
        static_cast<u64>(std::ranges::count(state.unheard, Membership::News::Forked, &Membership::News::kind));
  }
  std::atomic_ref(state.switches().is_on) = on;
}

void Hooks::remove() {
  State& state = *state_;
  if (state.is_removed) return;
  turn(false);
  state.is_removed = true;
  for (HookedFile& file : state.files) std::ranges::move(file.wide_probes, std::back_inserter(state.to_close));
  while (!state.processes.empty()) state.release(state.processes.begin()->first);
  std::ranges::move(state.tracepoints, std::back_inserter(state.to_close));
  close_together(std::exchange(state.to_close, {}));
  if (state.closing.valid()) state.closing.wait();
  if (state.first_refusal) state.notices.push_back({state.first_refusal->message, state.first_refusal->remedy});
  if (late_processes() != 0) state.notices.push_back(state.describe_late());
}

std::vector<Hooks::Hits> Hooks::hits() const {
  constexpr size_t kWords = sizeof(Hits) / sizeof(u64);
  const std::vector<u64> words = bpf::read_per_cpu(state_->hits, 0, kWords).value_or(std::vector<u64>());
  std::vector<Hits> by_cpu;
  for (size_t at = 0; at < words.size(); at += kWords) by_cpu.push_back({words[at], words[at + 1]});
  return by_cpu;
}

pollfd Hooks::polled() const { return {state_->is_removed ? -1 : state_->members->news_fd(), POLLIN, 0}; }

Result<u64> Hooks::keep_up() {
  State& state = *state_;
  if (state.is_removed) return ~u64{0};
  for (const Membership::News& news : std::exchange(state.unheard, {})) state.hear(news);
  for (const Membership::News& news : state.members->take_news()) state.hear(news);
  if (monotonic_ns() >= state.next_round_ns) {
    state.members->renew_cgroups();
    const u64 lost = state.members->take_lost_news();
    if (state.has_narrow_files()) {
      state.note_late(lost);
      if (lost != 0 || state.members->has_cgroups()) state.look_at_processes();
      state.release_reaped();
    }
    state.next_round_ns = monotonic_ns() + kHooksRoundNs;
  }
  state.close_in_background();
  return state.next_round_ns;
}

u64 Hooks::late_processes() const { return state_->late + state_->missed.size(); }

std::vector<Notice> Hooks::take_notices() { return std::exchange(state_->notices, {}); }

}  // namespace prof
