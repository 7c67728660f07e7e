#include "base/notice.h"

#include <algorithm>
#include <cassert>

#include "base/units.h"

namespace prof {
namespace {

// In these patterns {0} is the first figure, and {0 size} is that in a style of styled_figure(). {0?this|that} is
// "this" unless the figure is zero or empty.
struct Wording {
  NoticeKind kind;
  std::string_view message;
  std::string_view remedy;
  std::string_view shared_remedy;  // follows the other
};

constexpr std::string_view kCounterShortage =
    "other events held the counters: ask for fewer events or smaller groups, stop other profilers, or free a\ncounter "
    "with 'sysctl kernel.nmi_watchdog=0'";

constexpr Wording kWordings[] = {
    {NoticeKind::KernelHidden, "kernel time is not shown: only user space is measured",
     "measuring the kernel needs root, CAP_PERFMON or kernel.perf_event_paranoid <= 1 (it is {0})"},
    {NoticeKind::StacklessWaits,
     "waits are timed but have no stacks or causes, and time in the kernel has no stacks: this user may not sample it",
     "measuring the kernel needs root, CAP_PERFMON or kernel.perf_event_paranoid <= 1 (it is {0})"},
    {NoticeKind::ClockFallback, "this machine cannot sample {0}, so cpu-clock is sampled instead",
     "virtual machines often have no PMU; -e cpu-clock asks for the timer outright"},
    {NoticeKind::ClosedMappings,
     "the mappings of process {0} ({1 text}){2? and {2 count} more} cannot be read, so that code will have no names",
     "{3?prof lacks CAP_SYS_PTRACE, or a security module refuses even root|record as root, or with CAP_SYS_PTRACE}"},
    {NoticeKind::NoWakeUps,
     "wake-ups are not recorded, so the wait for a CPU after one counts as part of the wait before it",
     "{0?they need root, in the host's PID namespace; {0}|leave out --no-wakeups}"},
    {NoticeKind::OnlyInKernel, "{0} will have no samples, as it happens only in the kernel"},
    {NoticeKind::KernelAddressesHidden, "the kernel's addresses are hidden, so its functions will have no names",
     "{0?set kernel.kptr_restrict to 1 or less; in a container, add CAP_SYSLOG|record as root, with "
     "kernel.kptr_restrict at 1 or less}"},
    {NoticeKind::RingsShrunk,
     "ring buffers have {2 size} instead of {3 size}{5? and {4 size} instead of {5 size}}{7? and {6 size} instead of "
     "{7 size}}, to fit {0?the limit on locked memory|the memory that the kernel can allocate}; records are lost "
     "sooner",
     "{0?-m cannot make them larger; raise the limit with 'ulimit -l {0}' (it is {1}), raise "
     "kernel.perf_event_mlock_kb, or run with CAP_IPC_LOCK}"},
    {NoticeKind::ThreadTakenAsProcess, "{0} is a thread of process {1}, which is taken as a whole",
     "-t {0} takes that thread alone"},
    {NoticeKind::ChildrenLeftOut,
     "-p follows only children that start from now on, and leaves out {0 count} already running",
     "{1?-p {1} takes them in, and -a -G CGROUP a whole service|-a -G CGROUP measures a whole service}"},
    {NoticeKind::TasksOverrideCpus, "{0} overrides {1}: only the given tasks are measured, on every CPU",
     "leave out {0} to measure whole CPUs"},
    {NoticeKind::PerThreadIgnored, "--per-thread is ignored, as whole CPUs are measured"},
    {NoticeKind::ThreadsBornWhileAttaching, "{0 thread} that started while prof was attaching may not be measured",
     "the target starts threads very often; launching it from prof, or -a, misses none"},
    {NoticeKind::OutsidePidNamespace,
     "tasks outside this PID namespace cannot be told apart: they are shown with idle time as {0}, and their own code "
     "has no names",
     "record on the host, or in a container that shares its PIDs (docker run --pid=host)"},
    {NoticeKind::NameTakenAsContainer, "'{0}' is taken as the container at {1}"},
    {NoticeKind::NestedCgroups, "the parent cgroup '{0}' includes its child '{1}'{2? ({2} cgroups are inside another)}",
     "their rows overlap, so do not add them up"},
    {NoticeKind::EventsWithoutCgroup, "-G has fewer names than there are events, which leaves {0} unfiltered",
     "give a name for each event (an empty one for the whole machine), or use --for-each-cgroup"},
    {NoticeKind::WholeMachineEvent, "{0} is measured for the whole machine: its PMU cannot tell tasks apart"},
    {NoticeKind::NotPrecise, "{0} is not precise: the kernel refuses IBS for it",
     "write p for P to be told why; for call chains, add -g or leave out the P"},
    {NoticeKind::PeriodLimited, "{0} is sampled every {1 count} ns, the kernel's limit, instead of every {2 count}"},
    {NoticeKind::RateLimited, "sampling at {0} Hz, the kernel's limit, instead of {1} Hz",
     "raise kernel.perf_event_max_sample_rate; the kernel lowers it by itself when sampling takes too long"},
    {NoticeKind::DepthLimited, "call chains are cut at {0} frames, the kernel's limit, instead of {1}",
     "raise kernel.perf_event_max_stack"},
    {NoticeKind::NoInheritedCounts,
     "new threads and child processes are not sampled: this kernel cannot put counts in their samples",
     "leave out the S modifier, add -a, or use Linux 6.12 or later"},
    {NoticeKind::OneLatency, "samples have one latency each, not several", "that needs Linux 5.12 or later"},
    {NoticeKind::NoTextPokes, "changes to the kernel's code are not recorded", "that needs Linux 5.9 or later"},
    {NoticeKind::NoSampleCgroups, "samples do not say which cgroup they came from", "that needs Linux 5.7 or later"},
    {NoticeKind::NoBpfNames, "BPF programs that are loaded during the run may have no names",
     "that needs Linux 5.1 or later"},
    {NoticeKind::NoNamespaces, "namespaces are not recorded", "that needs Linux 4.12 or later"},
    {NoticeKind::NoChosenDepth, "call chains keep the kernel's own depth limit",
     "choosing one needs Linux 4.8 or later"},
    {NoticeKind::NoSwitches, "context switches are not recorded", "that needs Linux 4.3 or later"},
    {NoticeKind::IncludesGuests, "{0} includes guests: its PMU cannot leave them out"},
    {NoticeKind::IncludesIdle, "{0} includes idle time: its PMU cannot leave it out"},
    {NoticeKind::NeverCounted, "{0} never had a counter, and took no samples",
     "{1?the target ran on another type of core, which an event without a PMU's name covers too; or\n}",
     kCounterShortage},
    {NoticeKind::PartlyCounted,
     "{0} had a counter for only {2 tenths}% of the time{3?, and never on CPU {3}}, so its totals are too low",
     "{1?the target ran on another type of core, which an event without a PMU's name covers too; or\n}",
     kCounterShortage},
    {NoticeKind::PinnedEventEvicted,
     "{0} is pinned and found no free counter on some CPUs or threads, which it leaves out",
     "leave out the D modifier, so that it takes turns with the other events"},
    {NoticeKind::CountsEstimated,
     "some events never had a counter on some CPUs or threads; their counts there are estimated from the rest, or are "
     "<not counted>",
     "", kCounterShortage},
    {NoticeKind::CpuAdded, "CPU {0} came online at {1}, and what runs on it is not measured",
     "it was offline at the start; start prof again to include it"},
    {NoticeKind::CpuOffline, "CPU {0} went offline at {1}"},
    {NoticeKind::CpuNotReopened, "CPU {0} is back online at {1}, but is not measured: {2}",
     "prof tries again every second"},
    {NoticeKind::CpuReopened,
     "CPU {0} was offline, and is measured again since {1}; up to {2} ms of its work is missing"},
    {NoticeKind::CgroupRemoved, "cgroup '{0}' was removed at {1}; if it is made again, prof measures the new one"},
    {NoticeKind::CgroupNotReopened, "cgroup '{0}' was made again at {1}, but is not measured: {2}",
     "prof tries again every second"},
    {NoticeKind::CgroupReopened,
     "cgroup '{0}' was made again, and is measured since {1}{2?; its first {2} ms of CPU time are missing}"},
    {NoticeKind::ShortTasksUnsampled, "{0}% of the CPU time has no samples, so short-lived tasks are under-counted",
     "a task's first sample comes a whole period after it starts; root's default of sampling each CPU misses none"},
    {NoticeKind::TaskEventsCostly,
     "sampling each task took up to {0}% of the target's CPU time, in {1 count} context switches and the start of {2 "
     "task}, so the profile may overstate those",
     "with the default event and rate, root samples each CPU instead, which adds almost nothing to either"},
    {NoticeKind::ProcessMayBeMissing,
     "a process that the target started while task records were lost is missing, if it exited or lost its parent "
     "before prof caught up",
     "record {0?|with a larger ring (-m), or }with --per-task"},
    {NoticeKind::WaitsUnexplained,
     "procfs gave no kernel stack for {0 thread} that had been waiting since before the start, so those waits are only "
     "'blocked'",
     "that needs the right to trace them, and a security module may refuse even root"},
    {NoticeKind::TraceWithoutClock, "the kernel's clock does not follow the TSC, so the trace has no times",
     "{0?nor can it be split into threads; record with --per-thread}"},
    {NoticeKind::TraceWithoutTimestamps, "without timestamps, a CPU's trace cannot be split into threads",
     "leave out tsc=0, or add --per-thread"},
    {NoticeKind::TraceWithFewTimestamps,
     "without mtc or cyc, a CPU's trace has too few timestamps: code may be given to the wrong thread",
     "add mtc if the processor has it, or trace a command or -p"},
    {NoticeKind::SnapshotTooSmall,
     "a snapshot of {0 size} may hold little that can be decoded: decoding starts at a PSB, and those are {1 size} "
     "apart",
     "give a larger -m ,SIZE or a lower psb_period"},
    {NoticeKind::RemoteFileTooLarge,
     "no names are taken from {0}: it is not on a local file system, and is over {1 size}",
     "'prof report' looks for it again"},
    {NoticeKind::TooManyRemoteFiles,
     "no names are taken from {0}: it is not on a local file system, and prof holds {1 size} of such files already",
     "'prof report' looks for it again"},
    {NoticeKind::FileSystemSilent,
     "{0?the {0} mount at {1}|a file system of a recorded program} did not answer in time, so code that is on it may "
     "have no names or callers",
     "check its server or daemon"},
    {NoticeKind::JitFileUnused, "no names were taken from {0} for process {1}: {2}", "{3 text}"},
    {NoticeKind::TriggerUnavailable, "trigger {0}: {1}", "{2 text}"},
    {NoticeKind::TriggerCgroupRemoved, "the cgroup {0} has been removed; its triggers wait for it to return"},
    {NoticeKind::TriggerCgroupReturned, "the cgroup {0} has been made again, and its triggers follow it"},
    {NoticeKind::MemoryNotLocked, "prof cannot lock all of its memory, so it may stall along with everything else",
     "{0?give it CAP_IPC_LOCK, or raise the limit with 'ulimit -l'|run it as root, or with CAP_IPC_LOCK}"},
    {NoticeKind::ShortBeforeTrigger, "this capture holds only {0 roughly} s of the {1 seconds} s before its trigger",
     "{2?the recorder's memory was too small; give it a larger --history, or a lower -F|the recorder had not been "
     "running for longer}"},
    {NoticeKind::ShortAfterTrigger, "this capture holds only {0 roughly} s of the {1 seconds} s after its trigger",
     "{2?the recorder's memory was too small; give it a larger --history, or a lower -F|the run ended then}"},
    {NoticeKind::CopyOfIncomplete, "this is a copy of an incomplete recording: {0}"},
    {NoticeKind::UnknownSampleFields, "the samples have fields that prof does not know (sample_type {0 hex})",
     "they are taken to follow the known ones, and are ignored"},
    {NoticeKind::UnknownRecords, "{0 record} of unknown type had to be skipped",
     "a later perf may have written them, or the file is damaged; 'prof report --stats' lists them"},
    {NoticeKind::NoHybridEvents, "--hybrid-merge found no event recorded on several types of core"},
    {NoticeKind::NoSamples, "{0} has no samples",
     "the target may have been idle, or ended too soon: record for longer, or at a higher rate (-F)"},
    {NoticeKind::NoSampleChosen, "no sample was taken{0? at that time}{1? on those CPUs}"},
    {NoticeKind::TraceGaveNothing, "the trace {0?has nothing at that time or on those CPUs|gave no samples}"},
    {NoticeKind::FilterItemUnmatched, "no sample fell in {0} '{1 text}'"},
    {NoticeKind::FiltersLeaveNothing, "no sample matches all of the filters at once"},
    {NoticeKind::IdleThreadsHidden, "--hide-idle leaves out {0 idle thread}"},
    {NoticeKind::TooFewSamples,
     "too few samples{0? of {0}} to trust: with {1 count}{2? of unequal weight, which tell as much as {2}}, a share "
     "may be off by {3} percentage points",
     "{4?choose more of the samples, }record for longer, or at a higher rate (-F); 1,000 samples give 3 points"},
};

// A style that is not listed is a noun to count.
std::string styled_figure(const Figure& figure, std::string_view style) {
  const auto number = static_cast<double>(figure.number);
  if (style.empty()) return figure.name.empty() ? std::to_string(static_cast<i64>(figure.number)) : figure.name;
  if (style == "text") return figure.name;
  if (style == "count") return format_count(figure.number);
  if (style == "size") return format_size(figure.number);
  if (style == "hex") return fmt::format("{:#x}", figure.number);
  if (style == "tenths") return fmt::format("{:.1f}", number / 10);
  if (style == "seconds") return fmt::format("{:g}", number / kNsPerSecond);
  if (style == "roughly") return fmt::format("{:.1f}", number / kNsPerSecond);
  return count_of(figure.number, style);
}

class PatternFiller {
 public:
  explicit PatternFiller(std::span<const Figure> figures) : figures_(figures) {}

  std::string fill(std::string_view pattern) {
    rest_ = pattern;
    return fill_part();
  }
  bool lacked_figures() const { return lacked_figures_; }

 private:
  // Up to the end of the pattern, or of the choice that it is in.
  std::string fill_part() {
    std::string text(take_until("{|}"));
    while (take('{')) {
      const auto index = static_cast<size_t>(take_until(" ?}")[0] - '0');
      lacked_figures_ |= index >= figures_.size();
      const Figure figure = index < figures_.size() ? figures_[index] : Figure(0);
      if (take('?')) {
        const std::string if_set = fill_part();
        const std::string otherwise = take('|') ? fill_part() : "";
        text += figure == Figure(0) ? otherwise : if_set;
      } else {
        take(' ');
        text += styled_figure(figure, take_until("}"));
      }
      take('}');
      text += take_until("{|}");
    }
    return text;
  }

  bool take(char mark) {
    const bool found = rest_.starts_with(mark);
    if (found) rest_.remove_prefix(1);
    return found;
  }

  std::string_view take_until(std::string_view marks) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(marks));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::span<const Figure> figures_;
  std::string_view rest_;
  bool lacked_figures_ = false;
};

}  // namespace

std::optional<Notice> try_make_notice(NoticeKind kind, std::vector<Figure> figures) {
  const Wording* wording = std::ranges::find(kWordings, kind, &Wording::kind);
  if (wording == std::end(kWordings)) return std::nullopt;
  PatternFiller filler(figures);
  std::string message = filler.fill(wording->message);
  std::string remedy = filler.fill(wording->remedy) + std::string(wording->shared_remedy);
  if (filler.lacked_figures()) return std::nullopt;
  return Notice{std::move(message), std::move(remedy), kind, std::move(figures)};
}

Notice make_notice(NoticeKind kind, std::vector<Figure> figures) {
  std::optional<Notice> notice = try_make_notice(kind, std::move(figures));
  assert(notice);
  return std::move(notice).value_or(Notice());
}

}  // namespace prof
