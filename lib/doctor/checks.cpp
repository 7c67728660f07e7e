#include "doctor/checks.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "doctor/interpreters.h"
#include "events/opener.h"
#include "flight/triggers.h"
#include "host/cgroups.h"
#include "host/kernel_layout.h"
#include "host/processes.h"
#include "jit/jit_advice.h"
#include "runtimes/kernel_tasks.h"
#include "session/gate.h"
#include "session/sampling_plan.h"
#include "session/session.h"

namespace prof {
namespace {

// An error stands for Missing.
struct Answer {
  std::string works;
  std::vector<Notice> limits;
};

TargetRequest own_process() { return {.pids = {::getpid()}}; }
TargetRequest every_cpu() { return {.all_cpus = true}; }

// It has a remedy only if some of the interpreter's frames cannot be had.
Notice judge_interpreter(const Interpreter& interpreter) {
  const auto& [language, version, obstacle] = interpreter.description;
  const std::vector<int>& pids = interpreter.pids;
  const std::string what =
      fmt::format("{}{}{} in {} ({})", name_of(language), version.empty() ? "" : " ", version, interpreter.path,
                  pids.empty()       ? "on PATH"
                  : pids.size() == 1 ? fmt::format("process {}", pids[0])
                                     : fmt::format("{} processes", pids.size()));
  if (obstacle == GapCause::UnknownVersion)
    return {what + " is a version that prof does not know", "use a newer prof, or a version that its manual lists"};
  if (obstacle && language != Language::Python) {
    return {what + " cannot be read, as it is not a standard build for x86-64",
            "to name its frames from a perf map, " + jit_map_remedy({}, language == Language::Java ? "java" : "node")};
  }
  if (obstacle) return {what + " is a special build that prof cannot read", "run the program on a standard build"};
  if (interpreter.closed_pids.empty()) return {what};
  return {fmt::format("{}: this user may not read the memory of process {}", what, interpreter.closed_pids[0]),
          "record as root or with CAP_SYS_PTRACE, or launch the program from prof"};
}

CheckResult check_interpreters(const Roots& roots, const InterpreterChoice& choice) {
  using Verdict = CheckResult::Verdict;
  CheckResult result{"interpreters", "Interpreters", Verdict::Missing};
  const Result<std::vector<Interpreter>> found =
      choice.pid ? find_interpreters_in(roots, *choice.pid) : find_interpreters(roots, choice.search_path);
  if (!found) {
    result.findings = {{found.error().message, is_reaped(static_cast<u32>(*choice.pid))
                                                   ? "give the id of a running process"
                                                   : "run as root, or as the process's user"}};
    return result;
  }
  for (const Interpreter& interpreter : *found) result.findings.push_back(judge_interpreter(interpreter));
  const auto sound = std::ranges::count(result.findings, "", &Notice::remedy);
  result.verdict = sound == std::ssize(*found) ? Verdict::Works : sound != 0 ? Verdict::Limited : Verdict::Missing;
  if (found->empty()) {
    result.findings = {
        {choice.pid
             ? fmt::format("process {} has no interpreter that prof knows, so its frames are native", *choice.pid)
             : "none that prof knows is running or on PATH"}};
  }
  return result;
}

class Doctor {
 public:
  Doctor(Kernel& kernel, const Roots& roots, bool decodes_traces)
      : kernel_(kernel), roots_(roots), catalog_(roots), decodes_traces_(decodes_traces) {}

  Result<Answer> own_programs() { return try_sampling("cpu-clock:u", own_process(), "record -- COMMAND, and -p"); }
  Result<Answer> kernel_time() {
    return try_sampling("cpu-clock:k", own_process(), "kernel frames, and off-CPU stacks");
  }
  Result<Answer> whole_machine() { return try_sampling("cpu-clock", every_cpu(), "-a, -C and top"); }
  Result<Answer> tracepoints() { return try_sampling("sched:sched_switch", own_process(), "-e sched:sched_switch"); }
  Result<Answer> ibs() { return try_sampling("ibs_op//", every_cpu(), "-e ibs_op//"); }

  Result<Answer> pmu() {
    const std::unique_ptr<Session> session = PROF_TRY(open("cycles:u", own_process()));
    if (is_clock(session->events.events().front().spec.attr)) {
      return fail("this machine has no hardware counters, so record samples by time with cpu-clock",
                  "cycles, instructions and cache misses need bare metal, or a virtual machine that is given a PMU");
    }
    std::vector<std::string> names;
    for (const Pmu& core : catalog_.core_pmus()) names.push_back(core.name);
    return Answer{"-e cycles" + (names.empty() ? "" : ", on " + join(names, " and ")), session->metadata.notices};
  }

  Result<Answer> intel_pt() {
    Answer answer = PROF_TRY(try_sampling("intel_pt//u", own_process(), "-e intel_pt//u"));
    if (!decodes_traces_)
      answer.limits.push_back(
          {"this prof records traces but cannot decode them", "read them with a build that has libipt"});
    return answer;
  }

  Result<Answer> cgroups() {
    const std::vector<Cgroup> all = PROF_TRY(CgroupTree::find(roots_)).all();
    if (all.empty()) return fail("the cgroups cannot be listed", "run as root");
    // The root can work where no other does, so it comes last. The others may be removed at any moment.
    for (auto cgroup = all.rbegin();; ++cgroup) {
      const auto session = open("cpu-clock", every_cpu(), {.paired = {cgroup->directory}});
      if (session) return Answer{fmt::format("-G, with {} under {}", count_of(all.size(), "cgroup"), all[0].directory)};
      if (cgroup + 1 == all.rend() || still_exists(*cgroup)) return fail(session.error());
    }
  }

  Result<Answer> memory_trigger() { return try_trigger("kmem_activity"); }
  Result<Answer> psi() { return try_trigger("psi:memory"); }

  Result<Answer> kernel_symbols() {
    if (read_kernel_anchor(roots_)) return Answer{"from /proc/kallsyms"};
    if (const Result<Fd> file = open_file(roots_.proc + "/kallsyms"); !file)
      return fail(file.error().message, "the kernel needs CONFIG_KALLSYMS");
    const std::string restriction = read_line(roots_.proc + "/sys/kernel/kptr_restrict").value_or("unknown");
    return fail("the kernel's addresses are hidden, so its functions will have no names",
                fmt::format("that needs root or CAP_SYSLOG, and kernel.kptr_restrict <= 1 (it is {})", restriction));
  }

  // The rings that `record` asks for by default. It would shrink them without a word.
  Result<Answer> locked_memory() {
    const Target target = PROF_TRY(resolve_target(own_process(), std::nullopt, roots_));
    const EventRequest request{"cpu-clock:u"};
    SamplingPlan sampling = plan_sampling(PROF_TRY(parse_events({&request, 1}, catalog_)), {}, target);
    for (RingPlan& ring : sampling.rings) ring.shrinks_quietly = false;
    const EventPlan plan = PROF_TRY(plan_events(std::move(sampling.specs), target, {sampling.rings}));
    EventSet events = PROF_TRY(open_events(plan, kernel_, roots_));
    const auto ring = std::ranges::find(events.rings(), kSampleRings, &OpenRing::family);
    if (ring == events.rings().end()) return fail("no ring could be mapped");
    const bool shrunk = ring->ring.size() < plan.rings[kSampleRings].data_pages * page_size();
    return Answer{fmt::format("a ring of {} for each CPU", format_size(ring->ring.size())),
                  shrunk ? events.notices() : std::vector<Notice>()};
  }

  Result<Answer> language_frames() {
    PROF_TRY(own_programs());
    ::libbpf_set_print(nullptr);
    Answer answer{"read by BPF, at the moment of each sample"};
    if (!Gate::load(Gate::Key::Process) || !read_task_layout())
      answer.works = "read just after each sample, as BPF is not open to this user on this kernel";
    // Yama's 1 keeps a user to their own descendants, 2 to those with CAP_SYS_PTRACE, and 3 allows nobody.
    const u64 scope = parse_u64(read_line(roots_.proc + "/sys/kernel/yama/ptrace_scope").value_or("")).value_or(0);
    const std::string setting = fmt::format("kernel.yama.ptrace_scope is {}", scope);
    if (scope >= 3) return fail(setting + ", so nobody may read a process's memory", "boot with a lower setting");
    if (scope == 0 || open_target_memory(roots_, 1)) return answer;
    if (scope == 2) return fail(setting + ", so this user may read no process's memory", "record as root");
    answer.limits.push_back(
        {setting + ", so this user may read only programs that prof launches", "to attach with -p, record as root"});
    return answer;
  }

  Result<Answer> container() {
    if (in_nested_pid_namespace(roots_)) {
      return Answer{"",
                    {{"prof is in a container, or another PID namespace, and cannot name the tasks outside it",
                      "to see them, run it on the host or with docker run --pid=host"}}};
    }
    const auto marked = [&](const char* mark) {
      return ::access((roots_.proc + "/self/root" + mark).c_str(), F_OK) == 0;
    };
    return Answer{marked("/.dockerenv") || marked("/run/.containerenv")
                      ? "prof is in a container that shares the host's PIDs"
                      : "prof is in the machine's first PID namespace"};
  }

 private:
  Result<std::unique_ptr<Session>> open(const std::string& event, TargetRequest target, CgroupRequest cgroups = {}) {
    return open_session({.measurement = {{{event}}, std::move(cgroups), std::move(target)}}, kernel_, roots_);
  }

  Result<Answer> try_sampling(const std::string& event, TargetRequest target, std::string works) {
    const std::unique_ptr<Session> session = PROF_TRY(open(event, std::move(target)));
    return Answer{std::move(works), session->metadata.notices};
  }

  Result<Answer> try_trigger(const std::string& text) {
    const TriggerRequest request{text};
    Triggers triggers = PROF_TRY(Triggers::open({&request, 1}, {}, CLOCK_MONOTONIC, kernel_, roots_));
    return Answer{"--trigger " + text, triggers.take_notices()};
  }

  Kernel& kernel_;
  const Roots& roots_;
  EventCatalog catalog_;
  const bool decodes_traces_;
};

struct Check {
  std::string_view name;
  std::string_view title;
  Result<Answer> (Doctor::*run)();
};

constexpr Check kChecks[] = {
    {"own_programs", "Your own programs", &Doctor::own_programs},
    {"kernel", "Time in the kernel", &Doctor::kernel_time},
    {"kernel_symbols", "Kernel symbols", &Doctor::kernel_symbols},
    {"whole_machine", "The whole machine", &Doctor::whole_machine},
    {"cgroups", "Cgroups", &Doctor::cgroups},
    {"container", "All tasks visible", &Doctor::container},
    {"locked_memory", "Locked memory", &Doctor::locked_memory},
    {"tracepoints", "Tracepoints", &Doctor::tracepoints},
    {"memory_trigger", "Reclaim triggers", &Doctor::memory_trigger},
    {"psi", "Pressure (PSI)", &Doctor::psi},
    {"pmu", "Hardware counters", &Doctor::pmu},
    {"intel_pt", "Intel PT", &Doctor::intel_pt},
    {"ibs", "AMD IBS", &Doctor::ibs},
    {"language_frames", "Language frames", &Doctor::language_frames},
};

}  // namespace

std::vector<CheckResult> diagnose(Kernel& kernel, const Roots& roots, bool decodes_traces,
                                  const InterpreterChoice& interpreters) {
  using Verdict = CheckResult::Verdict;
  Doctor doctor(kernel, roots, decodes_traces);
  std::vector<CheckResult> results;
  for (const Check& check : kChecks) {
    Result<Answer> answer = (doctor.*check.run)();
    if (!answer) {
      results.push_back({check.name, check.title, Verdict::Missing, {{answer.error().message, answer.error().remedy}}});
    } else if (!answer->limits.empty()) {
      results.push_back({check.name, check.title, Verdict::Limited, std::move(answer->limits)});
    } else {
      results.push_back({check.name, check.title, Verdict::Works, {{std::move(answer->works)}}});
    }
  }
  results.push_back(check_interpreters(roots, interpreters));
  return results;
}

}  // namespace prof
