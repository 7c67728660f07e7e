#include "jit/jit_finder.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "host/process_identity.h"
#include "jit/jit_formats.h"

namespace prof {
namespace {

constexpr size_t kJitRoom = size_t{128} << 20;  // for all processes together
constexpr size_t kMostDumps = 8;                // of one process
constexpr size_t kMostJitNotices = 20;
// A file's times come from a clock that advances only at each tick.
constexpr u64 kFileTimeSlack = 20 * kNsPerMs;

struct HeldJitFile {
  std::string path;
  std::shared_ptr<const Fd> fd;  // with O_PATH
  std::shared_ptr<const RootDirectory> found_in;
  std::optional<Error> error;  // why it is not held
  u64 settled_size = 0;
};

// What one process's files said.
struct JitReading {
  std::vector<JitFunction> functions;
  std::vector<Notice> notices;
};

// One process, from its fork to its exit.
struct JitTask {
  u32 parent = 0;
  u64 forked_ns = 0;  // 0 if before the recording
  u64 exited_ns = 0;  // of the thread that went last
  bool leader_exited = false;
  bool was_running = false;  // when the recording began
  bool called_exec = false;
  bool mapped_code = false;
  u32 heirs = 0;  // children that have not called exec, and so may write to its files after it has gone

  bool watched = false;
  u32 pid = 0;
  u32 own_pid = 0;
  std::optional<ProcessIdentity> identity;
  std::optional<u64> replaced_ns;  // when another process took its pid, on the wall clock
  // Held apart from the root, since a mount namespace's mounts are detached from each other when it ends.
  std::shared_ptr<const RootDirectory> tmp;
  HeldJitFile map;
  std::vector<HeldJitFile> dumps;
  int idle_calls = 0;                        // of close_files
  std::shared_ptr<const JitReading> closed;  // once the files are

  size_t descriptors() const {
    return (map.fd != nullptr) +
           std::ranges::count_if(dumps, [](const HeldJitFile& dump) { return dump.fd != nullptr; });
  }

  // The parent whose code it has. What it runs between a fork and an exec is the parent's too.
  u32 code_parent() const { return called_exec && mapped_code ? 0 : parent; }
};

struct JitFileFacts {
  u64 device = 0;
  u64 inode = 0;
  u64 size = 0;
  u32 owner = 0;
  u64 written_ns = 0;
  u64 created_ns = 0;  // 0 if the file system does not say
};

JitFileFacts facts_of(const Fd& fd) {
  struct statx status {};
  ::statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME, &status);
  const auto ns = [](statx_timestamp time) { return static_cast<u64>(time.tv_sec) * kNsPerSecond + time.tv_nsec; };
  return {u64{status.stx_dev_major} << 32 | status.stx_dev_minor,
          status.stx_ino,
          status.stx_size,
          status.stx_uid,
          ns(status.stx_mtime),
          status.stx_mask & STATX_BTIME ? ns(status.stx_btime) : 0};
}

u64 boot_time_on(clockid_t clock, u64 since_boot_ns) {
  const u64 now = clock_ns(clock);
  return now - std::min(now, clock_ns(CLOCK_BOOTTIME) - since_boot_ns);
}

bool is_jitdump(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.starts_with("jit-") && (name.ends_with(".dump") || name.ends_with(".dump (deleted)"));
}

size_t descriptor_allowance() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 4;
}

}  // namespace

struct JitFinder::State {
  JitSearch search;
  std::map<u32, JitTask> tasks;
  std::multimap<u32, JitTask> earlier;  // whose pids were used again
  std::set<u32> polled;
  std::set<u32> holding;  // whose tasks, earlier ones too, may have something open
  u64 polls = 0;
  size_t descriptors_left = descriptor_allowance();

  void fork(const TaskRecord& record) {
    JitTask& task = tasks[record.pid];
    if (record.already_running) {
      task.was_running = true;
      if (task.watched) adopt_parent(task);
      return;
    }
    // A task that has not exited is this one, whose own records came first.
    if (task.leader_exited && task.exited_ns < record.time_ns) {
      polled.erase(record.pid);
      task.tmp.reset();
      task.replaced_ns = search.wall_time(record.time_ns).last_ns;
      if (task.map.fd || !task.dumps.empty() || task.closed) earlier.emplace(record.pid, std::move(task));
      task = {};
    }
    task.pid = record.pid;
    task.forked_ns = record.time_ns;
    task.parent = record.parent_pid;
    const auto parent = tasks.find(record.parent_pid);
    if (parent == tasks.end() || !parent->second.watched || task.called_exec) return;
    ++parent->second.heirs;
    watch(record.pid, task);
  }

  void exec(JitTask& task) {
    const auto parent = tasks.find(task.parent);
    const bool was_heir = !std::exchange(task.called_exec, true) && parent != tasks.end() && parent->second.heirs > 0;
    if (was_heir) --parent->second.heirs;
    if (task.mapped_code || task.heirs > 0) return;
    // It is looked at anew if it generates code, as the new program may have another root directory.
    task.watched = false;
    task.tmp.reset();
  }

  void exit(const TaskRecord& record) {
    JitTask& task = tasks[record.pid];
    task.exited_ns = std::max(task.exited_ns, record.time_ns);
    if (record.pid != record.tid) return;
    task.leader_exited = true;
    look_for_map(task);
  }

  void map(const MapRecord& record) {
    if (record.cpu_mode != PERF_RECORD_MISC_USER || record.pid == 0) return;
    const bool is_dump = is_jitdump(record.path);
    if (!is_dump && !holds_generated_code(record)) return;
    JitTask& task = tasks[record.pid];
    task.mapped_code = true;
    watch(record.pid, task);
    if (is_dump) open_dump(record, task);
  }

  void watch(u32 pid, JitTask& task) {
    if (std::exchange(task.watched, true)) return;
    task.pid = pid;
    task.identity = read_process_identity(search.roots, pid);
    if (task.identity && search.ended_by_ns) {
      const u64 started_ns = boot_time_on(CLOCK_REALTIME, task.identity->started_ns);
      if (started_ns > *search.ended_by_ns) {
        task.replaced_ns = started_ns;
        task.identity.reset();
      }
    }
    task.own_pid = task.identity ? task.identity->own_pid : pid;
    task.tmp = tmp_of(pid, task);
    polled.insert(pid);
    holding.insert(pid);
    look_for_map(task);
    if (!task.was_running || task.called_exec) return;
    if (task.map.fd && !search.ended_by_ns) task.map.settled_size = facts_of(*task.map.fd).size;
    adopt_parent(task);
  }

  // For a fork from before the recording, such as a server's worker.
  void adopt_parent(JitTask& task) {
    if (!task.identity || !task.identity->forked_only || task.identity->layout[2] == 0) return;
    const auto above = read_process_identity(search.roots, task.identity->parent_pid);
    if (!above || above->layout != task.identity->layout) return;
    task.parent = task.identity->parent_pid;
    JitTask& parent = tasks[task.parent];
    ++parent.heirs;
    parent.was_running = true;
    watch(task.parent, parent);
  }

  std::shared_ptr<const RootDirectory> tmp_of(u32 pid, const JitTask& task) {
    const auto root = search.root_of(pid, task.identity.has_value());
    if (!root) return nullptr;

    Result<RootDirectory> tmp = root->below("/tmp");
    return tmp ? std::make_shared<const RootDirectory>(std::move(*tmp)) : nullptr;
  }

  std::optional<ProcessIdentity> still_running(const JitTask& task) const {
    const auto now = task.identity ? read_process_identity(search.roots, task.pid) : std::nullopt;
    return now && now->started_ns == task.identity->started_ns ? now : std::nullopt;
  }

  void hold(Result<Fd> opened, std::shared_ptr<const RootDirectory> found_in, HeldJitFile& file) {
    if (opened && !file.fd && descriptors_left == 0) {
      opened = fail("too many files are open", "raise the limit with ulimit -n");
    }
    if (!opened) {
      if (!file.fd && opened.error().errno_value != ENOENT) file.error = opened.error();
      return;
    }
    if (file.fd) {
      const JitFileFacts held = facts_of(*file.fd), found = facts_of(*opened);
      if (held.device == found.device && held.inode == found.inode) return;
    } else {
      --descriptors_left;
    }
    file = {file.path, std::make_shared<const Fd>(std::move(*opened)), std::move(found_in)};
  }

  void look_for_map(JitTask& task) {
    if (!task.tmp) return;
    task.map.path = fmt::format("/tmp/perf-{}.map", task.own_pid);
    Result<Fd> opened = task.tmp->find_regular(base_name(task.map.path));
    if (opened && task.map.fd && !check_origin(task, *opened)) return;
    hold(std::move(opened), task.tmp, task.map);
  }

  void open_dump(const MapRecord& record, JitTask& task) {
    const auto same_path = [&](const HeldJitFile& dump) { return dump.path == record.path; };
    if (task.dumps.size() == kMostDumps || std::any_of(task.dumps.begin(), task.dumps.end(), same_path)) return;
    // The mapping leads to the file even when it has been removed, but only for a privileged reader.
    Result<Fd> opened = fail_errno(ENOENT, "cannot open it");
    const auto root = search.root_of(task.pid, task.identity.has_value());
    if (root && task.identity) {
      opened = open_file(fmt::format("{}/{}/map_files/{:x}-{:x}", search.roots.proc, task.pid, record.start,
                                     record.start + record.size),
                         O_PATH);
    }
    if (root && !opened) opened = root->find_regular(record.path);
    HeldJitFile& dump = task.dumps.emplace_back(HeldJitFile{std::string(record.path)});
    if (!opened) dump.error = opened.error();
    hold(std::move(opened), root, dump);
  }

  // The earliest that it can have been, on the wall clock.
  u64 birth_of(const JitTask& task) const {
    if (task.identity) return boot_time_on(CLOCK_REALTIME, task.identity->started_ns);
    if (task.forked_ns != 0) return search.wall_time(task.forked_ns).first_ns;
    return task.called_exec && !task.was_running ? search.began_ns : boot_time_on(CLOCK_REALTIME, 0);
  }

  // Anyone can make a file in /tmp, and an earlier or a later process may have had the same pid.
  Status check_origin(const JitTask& task, const Fd& fd) const {
    const JitFileFacts file = facts_of(fd);
    const std::optional<ProcessIdentity> running = still_running(task);
    const auto runs_as_owner = [&](const std::optional<ProcessIdentity>& identity) {
      return identity && std::find(identity->users.begin(), identity->users.end(), file.owner) != identity->users.end();
    };
    if (file.owner != 0 && !runs_as_owner(task.identity) && !runs_as_owner(running) &&
        (task.identity || file.owner != ::geteuid())) {
      return fail(fmt::format("it belongs to user {}, whom the process is not known to have run as", file.owner));
    }
    if (file.written_ns + kFileTimeSlack < birth_of(task)) return fail("it was last written before the process began");
    if (running) return {};
    bool later = task.replaced_ns && file.written_ns > *task.replaced_ns;
    if (task.leader_exited && task.heirs == 0) {
      later = later || file.written_ns > search.wall_time(task.exited_ns).last_ns + kFileTimeSlack;
    } else if (search.ended_by_ns && !task.identity) {
      later = later || file.created_ns > *search.ended_by_ns;
    }
    return later ? fail("it was written when the process may have ended already") : Status();
  }

  JitClock clock_of(const JitTask& task) const {
    constexpr u64 kSlack = kNsPerSecond;
    const u64 age_ns = clock_ns(CLOCK_REALTIME) - birth_of(task) + kSlack;
    const u64 now = monotonic_ns();
    return {task.identity ? task.identity->monotonic_ahead_ns : 0, {now - std::min(now, age_ns), now + 60 * kSlack}};
  }

  void read_files(const JitTask& task, std::span<const u64> addresses, size_t& room, JitReading& reading) const {
    if (task.closed) {
      for (const JitFunction& function : task.closed->functions) {
        const auto next = std::ranges::lower_bound(addresses, function.start);
        if (next != addresses.end() && *next - function.start < function.size) reading.functions.push_back(function);
      }
      reading.notices.insert(reading.notices.end(), task.closed->notices.begin(), task.closed->notices.end());
    }
    const auto read = [&](const HeldJitFile& file, bool is_dump) -> Status {
      if (file.error) return fail(*file.error);
      if (!file.fd) return {};
      const OpenedFile opened = PROF_TRY(file.found_in->open_found(file.fd->get(), file.path));
      PROF_TRY(check_origin(task, *file.fd));
      JitSelection wanted{addresses};
      wanted.room = std::min(wanted.room, room);
      JitListing listing = PROF_TRY(is_dump ? read_jitdump(opened.fd.get(), wanted, clock_of(task))
                                            : read_perf_map(opened.fd.get(), wanted, file.settled_size));
      room -= listing.memory;
      std::move(listing.functions.begin(), listing.functions.end(), std::back_inserter(reading.functions));
      return {};
    };
    const auto read_or_say_why = [&](const HeldJitFile& file, bool is_dump) {
      const Status status = read(file, is_dump);
      if (status) return;
      reading.notices.push_back(
          make_notice(NoticeKind::JitFileUnused,
                      {printable(file.path), task.pid, printable(status.error().message), status.error().remedy}));
    };
    read_or_say_why(task.map, false);
    for (const HeldJitFile& dump : task.dumps) read_or_say_why(dump, true);
  }

  // Null unless the task ran a watched parent's code.
  const JitTask* code_parent_of(const JitTask& task) const {
    const auto parent = tasks.find(task.code_parent());
    return parent != tasks.end() && parent->second.watched ? &parent->second : nullptr;
  }

  // The task and those whose code it ran.
  std::vector<const JitTask*> line_of(u32 pid) const {
    std::vector<const JitTask*> line;
    const auto found = tasks.find(pid);
    const JitTask* task = found == tasks.end() ? nullptr : &found->second;
    for (; task != nullptr && task->pid != 0 && line.size() <= kMostJitAncestors; task = code_parent_of(*task)) {
      line.push_back(task);
    }
    return line;
  }

  // By the process whose files may name them.
  JitAddresses wanted_of(const JitAddresses& sampled) const {
    JitAddresses wanted;
    for (const auto& [pid, addresses] : sampled) {
      for (const JitTask* task : line_of(pid)) {
        wanted[task->pid].insert(wanted[task->pid].end(), addresses.begin(), addresses.end());
      }
    }
    for (auto& [pid, addresses] : wanted) std::sort(addresses.begin(), addresses.end());
    return wanted;
  }

  void close_files(JitTask& task, std::span<const u64> addresses) {
    if (!addresses.empty()) {
      look_for_map(task);
      JitReading reading;
      size_t room = kJitRoom;
      read_files(task, addresses, room, reading);
      task.closed = std::make_shared<const JitReading>(std::move(reading));
    }
    descriptors_left += task.descriptors();
    task.tmp.reset();
    task.map = {};
    task.dumps.clear();
  }
};

JitFinder::JitFinder(JitSearch search) : state_(new State{std::move(search)}) {}

JitFinder::~JitFinder() = default;

void JitFinder::observe(const Sideband& record) {
  if (const auto* mapped = std::get_if<MapRecord>(&record)) {
    state_->map(*mapped);
  } else if (const auto* comm = std::get_if<CommRecord>(&record)) {
    if (comm->exec) state_->exec(state_->tasks[comm->pid]);
  } else if (const auto* task = std::get_if<TaskRecord>(&record)) {
    if (task->exit) {
      state_->exit(*task);
    } else if (task->pid == task->tid) {
      state_->fork(*task);
    }
  }
}

void JitFinder::poll() {
  constexpr u64 kPollsForEachRemote = 8;
  const bool remote_too = state_->polls++ % kPollsForEachRemote == 0;
  std::erase_if(state_->polled, [&](u32 pid) {
    JitTask& task = state_->tasks[pid];
    if (task.tmp && task.tmp->is_remote() && !remote_too) return false;
    const bool gone = task.leader_exited && !state_->still_running(task);
    state_->look_for_map(task);
    if (gone) task.tmp.reset();
    return !task.tmp;
  });
}

void JitFinder::keep_only(const std::function<bool(u32 pid)>& wanted) {
  std::set<u32> kept;
  for (const auto& [pid, task] : state_->tasks) {
    if (!wanted(pid)) continue;
    kept.insert(pid);
    const JitTask* parent = state_->code_parent_of(task);
    while (parent != nullptr && kept.insert(parent->pid).second) parent = state_->code_parent_of(*parent);
  }
  const auto release = [&](const auto& entry) {
    if (kept.contains(entry.first)) return false;
    state_->polled.erase(entry.first);
    state_->holding.erase(entry.first);
    state_->descriptors_left += entry.second.descriptors();
    return true;
  };
  std::erase_if(state_->tasks, release);
  std::erase_if(state_->earlier, release);
}

void JitFinder::close_files(const std::function<bool(u32 pid)>& running, int calls,
                            const std::function<JitAddresses()>& sampled) {
  State& state = *state_;
  std::set<u32> needed;
  for (const u32 pid : state.holding) {
    if (!running(pid)) continue;
    for (const JitTask* task : state.line_of(pid)) needed.insert(task->pid);
  }
  std::optional<JitAddresses> wanted;
  // True once it holds nothing.
  const auto count_down = [&](JitTask& task) {
    if (++task.idle_calls < calls) return false;
    if (!task.tmp && task.descriptors() == 0) return true;
    if (!wanted) wanted = state.wanted_of(sampled());
    state.close_files(task, (*wanted)[task.pid]);
    return true;
  };
  std::erase_if(state.holding, [&](u32 pid) {
    bool done = true;
    for (auto [at, end] = state.earlier.equal_range(pid); at != end; ++at) done &= count_down(at->second);
    JitTask& task = state.tasks[pid];
    if (!needed.contains(pid)) return count_down(task) && done;
    task.idle_calls = 0;
    return false;
  });
}

std::function<JitCode()> JitFinder::prepare(const JitAddresses& sampled) {
  state_->polls = 0;
  poll();
  JitCode code;
  JitAddresses wanted = state_->wanted_of(sampled);
  std::vector<JitTask> tasks;
  for (const auto& [pid, addresses] : wanted) {
    for (auto [at, end] = state_->earlier.equal_range(pid); at != end; ++at) tasks.push_back(at->second);
    const JitTask& task = tasks.emplace_back(state_->tasks[pid]);
    const JitTask* parent = state_->code_parent_of(task);
    if (parent == nullptr) continue;
    const bool was_running = task.forked_ns == 0 && task.identity;
    code.processes[pid] = {parent->pid, was_running
                                            ? boot_time_on(CLOCK_MONOTONIC, task.identity->started_ns) + kFileTimeSlack
                                            : task.forked_ns};
  }
  return [state = state_.get(), code, wanted = std::move(wanted), tasks = std::move(tasks)]() mutable {
    size_t room = kJitRoom;
    for (const JitTask& task : tasks) {
      JitReading reading;
      state->read_files(task, wanted[task.pid], room, reading);
      if (!reading.functions.empty()) {
        std::ranges::move(reading.functions, std::back_inserter(code.processes[task.pid].functions));
      }
      std::ranges::move(reading.notices, std::back_inserter(code.notices));
    }
    code.notices.resize(std::min(code.notices.size(), kMostJitNotices));
    return std::move(code);
  };
}

}  // namespace prof
