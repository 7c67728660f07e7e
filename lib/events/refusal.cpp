#include "events/refusal.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "events/ibs_rules.h"

namespace prof {
namespace {

constexpr u64 kCapSysAdmin = u64{1} << 21;
constexpr u64 kCapPerfmon = u64{1} << 38;

// What decides whether this process may open events.
struct Standing {
  i64 paranoid = 2;
  bool capable = false;
  bool in_user_namespace = false;
  bool filtered = false;  // by seccomp
};

Standing read_standing(const Roots& roots) {
  Standing standing;
  standing.paranoid = read_integer(roots.proc + "/sys/kernel/perf_event_paranoid").value_or(standing.paranoid);
  const std::optional<std::string> uid_map = read_line(roots.proc + "/self/uid_map");
  standing.in_user_namespace = uid_map && !uid_map->ends_with("4294967295");
  const std::string status = read_file(roots.proc + "/self/status").value_or("");
  for (const std::string_view line : split(status, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() != 2) continue;
    if (words[0] == "Seccomp:") standing.filtered = words[1] != "0";
    if (words[0] == "CapEff:" && !standing.in_user_namespace) {
      standing.capable = (parse_u64(words[1], 16).value_or(0) & (kCapSysAdmin | kCapPerfmon)) != 0;
    }
  }
  return standing;
}

std::string needs(std::string_view what, int most_paranoid, const Standing& standing) {
  return fmt::format("{} needs root, CAP_PERFMON or kernel.perf_event_paranoid <= {} (it is {})", what, most_paranoid,
                     standing.paranoid);
}

// procfs gives root the files of a process that is set-id or otherwise closed to inspection.
bool is_foreign(const TargetThread& thread, const Roots& roots) {
  struct stat status {};
  return ::stat(fmt::format("{}/{}/status", roots.proc, thread.tid).c_str(), &status) == 0 &&
         status.st_uid != ::geteuid();
}

constexpr std::string_view kSeccomp =
    "a seccomp filter is in force, as in most containers; start Docker's with --cap-add PERFMON (or SYS_ADMIN)";

// Several causes may hold at once, and all of them are given.
std::string permission_remedy(const OpenEvent& event, const Scope& scope, int error, const Roots& roots) {
  const Standing standing = read_standing(roots);
  const Attr& attr = event.spec.attr;
  const std::optional<TargetThread> thread = thread_of(scope);
  std::vector<std::string> lines;
  if (!standing.capable) {
    if (!thread && standing.paranoid > 0) {
      lines.push_back(needs(event.spec.cgroup ? "measuring a cgroup" : "measuring whole CPUs", 0, standing));
      lines.emplace_back("a command, or a process of your own (-p), needs less");
    } else if (!attr.exclude_kernel && standing.paranoid > 1) {
      lines.push_back(needs("measuring the kernel", 1, standing));
    } else if (standing.paranoid > 2) {
      lines.push_back(needs("measuring anything", 2, standing));
    }
    if (attr.type == PERF_TYPE_TRACEPOINT && (attr.sample_type & PERF_SAMPLE_RAW) != 0 && standing.paranoid > -1) {
      lines.push_back(needs("recording a tracepoint's data", -1, standing));
    }
    if (thread && is_foreign(*thread, roots)) {
      lines.push_back(
          fmt::format("process {} is another user's or is privileged; run prof as that user or as root", thread->pid));
    }
    if (standing.in_user_namespace) lines.emplace_back("capabilities inside a user namespace do not count");
  } else if (standing.paranoid > 2) {
    lines.push_back(
        fmt::format("kernel.perf_event_paranoid is {}, at which some kernels demand CAP_SYS_ADMIN", standing.paranoid));
  }
  if (standing.filtered && (error == EPERM || lines.empty())) lines.emplace_back(kSeccomp);
  if (lines.empty())
    lines.emplace_back("a security module (SELinux, AppArmor) or kernel lockdown may forbid it; see the kernel's log");
  return join(lines, "\n");
}

std::string invalid_remedy(const OpenEvent& event, const Scope& scope, const Roots& roots) {
  const EventSpec& spec = event.spec;
  const Attr& attr = spec.attr;
  if (attr.type == PERF_TYPE_BREAKPOINT) {
    return "a breakpoint's address must be aligned to its length (1, 2, 4 or 8), and x86 cannot watch reads alone";
  }
  if (event.kernel_hidden && !spec.pmu.empty()) {
    return needs("its PMU may be unable to leave out the kernel, and measuring that", 1, read_standing(roots));
  }
  if (is_ibs(spec)) return join(ibs_remedies(spec, scope, roots), "\n");
  if (attr.precise_ip != 0) return "its PMU may lack that precision; give fewer p modifiers, or P for the most it has";
  if (spec.in_group && (attr.pinned || attr.exclusive)) return "only a group's leader can be pinned or exclusive";
  if (spec.levels_given && !spec.pmu.empty())
    return "its PMU may be unable to tell user space from the kernel; leave out u, k and h";
  if (attr.sample_period != 0)
    return "its PMU may be unable to sample, or to do so with these terms or this period; 'prof stat' may count it";
  return "its PMU does not take these terms or modifiers";
}

bool happens_only_in_kernel(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES || attr.config == PERF_COUNT_SW_CPU_MIGRATIONS ||
          attr.config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

}  // namespace

std::string describe_failure(const EventSpec& spec, const Scope& scope) {
  std::string text = fmt::format("cannot {} {}", spec.ring ? "sample" : "count", spec.name);
  if (spec.cgroup) text += fmt::format(" in cgroup {}", spec.cgroup->name);
  if (const auto* of_cpu = std::get_if<OfCpu>(&scope)) return fmt::format("{} on CPU {}", text, of_cpu->cpu);
  // The pid of a command that has not begun would mean nothing to the user.
  if (spec.attr.enable_on_exec) return text;
  const TargetThread& thread = std::get<OfThread>(scope).thread;
  return fmt::format("{} in {} {}", text, thread.tid == thread.pid ? "process" : "thread", thread.tid);
}

Failure explain_refusal(const OpenEvent& event, const Scope& scope, int errno_value, const Roots& roots) {
  const std::string action = describe_failure(event.spec, scope);
  const auto because = [&](std::string_view cause, std::string remedy) {
    return fail(Error{fmt::format("{}: {}", action, cause), std::move(remedy), errno_value});
  };
  switch (errno_value) {
    case EACCES:
    case EPERM:
      return because("permission denied", permission_remedy(event, scope, errno_value, roots));
    case ENOENT:
    case ENODEV:
    case ENXIO:
      if (event.spec.attr.precise_ip != 0)
        return because("this machine does not support it", invalid_remedy(event, scope, roots));
      return because("this machine does not support it",
                     "virtual machines often have no PMU; 'prof list' shows the events that there are");
    case EINVAL:
    case EOPNOTSUPP:
      return because("the kernel refuses it", invalid_remedy(event, scope, roots));
    case E2BIG:
      return because("it needs a feature that this kernel lacks",
                     "use fewer options or a smaller group, or a newer kernel");
    case ENODATA:
      return because("this CPU gives the source of a load only with a helper event",
                     "group them: -e '{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/P}'");
    case EBUSY:
      return because("its PMU is busy", "another profiler or tracer has it to itself; stop that one first");
    case ENOSPC:
      if (event.spec.attr.type != PERF_TYPE_BREAKPOINT) break;
      return because("no hardware breakpoint is free",
                     "x86 has four, shared with debuggers and other profilers; ask for fewer");
    case ENOSYS:
      return because("perf events are not available",
                     read_standing(roots).filtered
                         ? std::string(kSeccomp)
                         : "the kernel was built without CONFIG_PERF_EVENTS, or this is a sandbox");
    case ENFILE:
      return because("the system is out of file descriptors", "raise fs.file-max, or measure fewer threads or events");
    default:
      break;
  }
  return fail_errno(errno_value, action);
}

Failure explain_bad_filter(const EventSpec& spec, int errno_value) {
  const std::string action = fmt::format("the kernel refuses the filter '{}' for {}", spec.filter, spec.name);
  if (errno_value != EINVAL) return fail_errno(errno_value, action);
  return fail_usage(
      action, spec.attr.type == PERF_TYPE_TRACEPOINT
                  ? "compare the fields in the tracepoint's format file, as in 'prev_pid == 1 && prev_comm ~ \"sh*\"'"
                  : "only tracepoints, and PMUs with address filters, take one");
}

std::vector<Notice> explain_narrowing(std::span<const OpenEvent> events, const Roots& roots) {
  std::vector<Notice> notices;
  for (const OpenEvent& event : events) {
    if (!event.kernel_hidden || !event.supported || event.spec.tracking) continue;
    if (notices.empty()) {
      notices.push_back(make_notice(NoticeKind::KernelHidden, {read_standing(roots).paranoid}));
    }
    if (event.spec.ring && happens_only_in_kernel(event.spec.attr)) {
      notices.push_back(make_notice(NoticeKind::OnlyInKernel, {event.spec.name}));
    }
  }
  return notices;
}

}  // namespace prof
