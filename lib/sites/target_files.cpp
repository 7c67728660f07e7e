#include "sites/target_files.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "events/signals.h"
#include "host/processes.h"
#include "sites/file_set.h"
#include "sites/function_search.h"
#include "sites/static_probes.h"

namespace prof {
namespace {

constexpr size_t kLongestSiteRequest = 16 << 10;

void add_tasks_under(const std::string& directory, const Roots& roots, std::set<int>& pids) {
  // A threaded cgroup lists only threads.
  const Result<std::string> processes = read_file(directory + "/cgroup.procs");
  const std::string ids = processes ? *processes : read_file(directory + "/cgroup.threads").value_or("");
  for (const std::string_view word : split_words(ids)) {
    const auto id = static_cast<int>(parse_u64(word).value_or(0));
    pids.insert(processes ? id : read_task_status(roots, id).value_or(TaskStatus()).pid);
  }
}

std::set<int> processes_of(const Target& target, std::span<const Cgroup> cgroups, const Roots& roots) {
  std::set<int> pids;
  if (target.kind == Target::Kind::Attached) {
    for (const TargetThread& thread : target.threads) pids.insert(thread.pid);
    return pids;
  }
  if (target.kind == Target::Kind::Launched) return {};
  if (cgroups.empty()) {
    for (const int pid : list_processes(roots)) pids.insert(pid);
  } else {
    for (const Cgroup& cgroup : list_every_cgroup(roots)) {
      if (std::ranges::any_of(cgroups, [&](const Cgroup& top) { return is_within(cgroup.path, top.path); }))
        add_tasks_under(cgroup.directory, roots, pids);
    }
  }
  pids.erase(0);
  pids.erase(::getpid());
  return pids;
}

}  // namespace

struct TargetFiles::State {
  struct Selection {
    std::string_view name;
    std::string_view file_name;
    std::vector<sites::SiteFile*> files;
    std::string place;
  };

  explicit State(const Roots& roots) : set(roots), memory{sites::BodyFinder(set.files())} {}

  Status open_files();
  Result<Selection> select(std::string_view request);

  sites::FileSet set;
  sites::SearchMemory memory;
  std::set<int> pids;
  std::vector<std::string> command;
  std::optional<Status> opened;
};

Status TargetFiles::State::open_files() {
  // A machine's processes have more files than the usual soft limit allows.
  EntryState::get();
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
  std::vector<Error> errors;
  for (const int pid : pids) {
    if (Status added = set.add_process(pid); !added && !is_reaped(pid)) errors.push_back(added.error());
  }
  if (!command.empty()) PROF_TRY(set.add_command(command));
  if (errors.empty()) return {};
  if (set.files().empty()) return fail(errors.front().message, "run prof as root");
  memory.notices.push_back({fmt::format("some of the target's files were not searched: {}", errors.front().message)});
  return {};
}

Result<TargetFiles::State::Selection> TargetFiles::State::select(std::string_view request) {
  if (request.size() > kLongestSiteRequest)
    return fail_usage(fmt::format("a name may have at most {} bytes", kLongestSiteRequest));
  const size_t at = request.find('@');
  Selection chosen{trim(request.substr(0, at)), at == std::string_view::npos ? "" : trim(request.substr(at + 1))};
  if (chosen.name.empty() || (at != std::string_view::npos && chosen.file_name.empty()))
    return fail_usage(fmt::format("'{}' lacks a name", printable(request)), "write NAME or NAME@FILE");
  if (!opened) opened = open_files();
  PROF_TRY(*opened);
  chosen.files = PROF_TRY(set.select(chosen.file_name));
  chosen.place = chosen.files.size() == 1   ? printable(chosen.files.front()->path())
                 : chosen.file_name.empty() ? "the target's files"
                                            : fmt::format("the files called {}", sites::for_pasting(chosen.file_name));
  if (!pids.empty() && std::ranges::all_of(chosen.files, [](const auto* file) { return file->users.empty(); })) {
    const Notice notice{fmt::format("no process of the target has {} mapped yet", chosen.place)};
    if (std::ranges::count(memory.notices, notice) == 0) memory.notices.push_back(notice);
  }
  return chosen;
}

TargetFiles::TargetFiles(const TargetRequest& request, const Target& target, std::span<const Cgroup> cgroups,
                         const Roots& roots)
    : state_(std::make_unique<State>(roots)) {
  state_->pids = processes_of(target, cgroups, roots);
  // Beside running tasks or cgroups, a command only decides when the run ends.
  if (!request.command.empty() && target.kind != Target::Kind::Attached && cgroups.empty())
    state_->command = request.command;
}

TargetFiles::~TargetFiles() = default;

Result<std::vector<FunctionSites>> TargetFiles::find_functions(std::string_view request, Need need) {
  const State::Selection chosen = PROF_TRY(state_->select(request));
  return sites::search_functions(
      {sites::NameQuery(chosen.name), need, chosen.files, std::string(chosen.file_name), chosen.place}, state_->memory);
}

Result<StaticProbe> TargetFiles::find_static_probe(std::string_view request) {
  const State::Selection chosen = PROF_TRY(state_->select(request));
  return sites::search_static_probe(chosen.name, chosen.files, chosen.place);
}

std::vector<Notice> TargetFiles::take_notices() { return std::exchange(state_->memory.notices, {}); }

}  // namespace prof
