#include "session/sampling_plan.h"

#include <bit>
#include <map>

#include "events/ibs_rules.h"
#include "perfdata/wait_records.h"
#include "records/timed_call.h"
#include "session/wall_plan.h"
#include "unwind/unwinder.h"

namespace prof {
namespace {

using Levels = SamplingOptions::Levels;

constexpr u64 kKiB = 1024;
constexpr u64 kMiB = 1024 * kKiB;
constexpr u64 kCommonFields =
    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;

// With a chain of 30 frames.
constexpr u64 kTypicalSampleBytes = 300;
// For an event whose rate cannot be known beforehand.
constexpr u64 kAssumedRate = 50'000;
// A ring holds an eighth of a second or more, within these bounds. The kernel locks all of it.
constexpr u64 kSmallestRing = 256 * kKiB;
constexpr u64 kLargestRing = 32 * kMiB;
constexpr u64 kAllRings = 512 * kMiB;
// The largest record must fit, with room to spare.
constexpr u64 kLeastRing = 128 * kKiB;
constexpr u64 kLeastSideBandRing = 16 * kKiB;
// About 250 short-lived processes.
constexpr u64 kSideBandRing = 256 * kKiB;
// A fork that other tasks' records push out can cost the target a process.
constexpr u64 kSharedSideBandRing = kMiB;

// Waking the reader costs the task that wrote the record an interrupt. This is less than any mapping's record, which
// must be read at once, and more than that of a fork or an exit, which need not be.
constexpr u64 kSideBandWakeBytes = 110;

constexpr u32 kBurstStackCopy = 8 << 10;
// Twins double the descriptors that sampling needs.
constexpr size_t kMostTwinCounters = 4096;

#if defined(__x86_64__)
constexpr std::string_view kOwnArchitecture = "x86_64";
#elif defined(__aarch64__)
constexpr std::string_view kOwnArchitecture = "aarch64";
#else
constexpr std::string_view kOwnArchitecture;
#endif

size_t pages_in(u64 bytes) { return std::max<size_t>(bytes / page_size(), 1); }

bool counts_hits(const Attr& attr) {
  return attr.type == PERF_TYPE_TRACEPOINT || attr.type == PERF_TYPE_BREAKPOINT ||
         (attr.type == PERF_TYPE_SOFTWARE && !is_clock(attr));
}

// Nothing bounds the rate of a software event or tracepoint that is sampled by count.
bool comes_in_bursts(const Attr& attr) { return !attr.freq && counts_hits(attr); }

// Whether HitBudget decides its rate. A group's members can only be handed over together.
bool is_on_budget(std::span<const EventSpec> specs, size_t index, const SamplingOptions& options) {
  const Attr& attr = specs[index].attr;
  return attr.type == PERF_TYPE_SOFTWARE && counts_hits(attr) && !is_dummy(attr) && attr.sample_period == 0 &&
         !options.frequency && !options.period && !is_grouped(specs, index) && !specs[index].leader_samples;
}

void set_rate(EventSpec& spec, const SamplingOptions& options) {
  Attr& attr = spec.attr;
  if (attr.sample_period == 0) {
    attr.freq = options.frequency || (!options.period && !counts_hits(attr));
    attr.sample_period = attr.freq ? options.frequency.value_or(options.default_frequency) : options.period.value_or(1);
  }
  // Asked for the period of a software event that has a fixed one, the kernel samples every hit instead
  // (perf_swevent_event).
  // A BPF program's samples all have a period of 0.
  if (attr.freq || (attr.sample_period == 1 && !spec.probe)) attr.sample_type |= PERF_SAMPLE_PERIOD;
}

void set_common(EventSpec& spec, const SamplingOptions& options, RingFamily family) {
  spec.ring = family;
  spec.attr.sample_type = kCommonFields;
  spec.attr.read_format = PERF_FORMAT_ID | kFormatLost;
  spec.attr.sample_id_all = 1;
  spec.attr.use_clockid = 1;
  spec.attr.clockid = options.clock;
}

void set_call_graph(Attr& attr, const SamplingOptions& options) {
  if (options.call_graph == CallGraph::None || (options.callers_unseen && comes_in_bursts(attr))) return;
  attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  attr.sample_max_stack = options.max_stack;
  const std::optional<Architecture> architecture = find_architecture(kOwnArchitecture);
  if (options.in_chains == Levels::Kernel) attr.exclude_callchain_user = 1;
  if (options.call_graph == CallGraph::FramePointer || !architecture || attr.exclude_callchain_user) return;
  attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user = registers_for_unwinding(*architecture);
  // Event loops wait below large frames (libuv's is 15 KB), and the kernel's walk cannot take over there: glibc's
  // system call wrappers use the frame pointer as an ordinary register.
  const bool copies_less = comes_in_bursts(attr) && !options.wall;
  attr.sample_stack_user = options.stack_copy_bytes.value_or(copies_less ? kBurstStackCopy : kLargeStackCopy);
  // perf would show the kernel's walk and its own unwinding of a kept copy one after the other.
  attr.exclude_callchain_user = options.call_graph == CallGraph::Dwarf || options.keep_stacks;
}

// An IBS sample has the address of the tagged instruction, but the stack and the other registers of a later one. A
// chain may be off by a call, and unwinding a copy from that address could go anywhere.
void set_ibs_fields(Attr& attr, SamplingOptions options) {
  attr.sample_type |= PERF_SAMPLE_RAW;
  if (options.call_graph == CallGraph::Auto) options.call_graph = CallGraph::FramePointer;
  if (options.call_graph_asked) set_call_graph(attr, options);
}

// A handover may miss a hit, so an event that is sampled on every one has no twin.
void add_twins(std::vector<EventSpec>& specs, const Target& target) {
  const size_t counters = specs.size() * target.cpus.size() * std::max<size_t>(target.threads.size(), 1);
  const auto by_time = [](const EventSpec& spec) {
    return (spec.attr.freq || is_clock(spec.attr)) && spec.attr.sample_stack_user != 0 && !spec.in_group &&
           !spec.attr.exclude_callchain_user && !spec.attr.exclusive;
  };
  if (counters > kMostTwinCounters || !std::all_of(specs.begin(), specs.end(), by_time)) return;
  for (size_t index = 0, count = specs.size(); index < count; ++index) {
    EventSpec twin = specs[index];
    twin.twin_of = index;
    twin.attr.sample_stack_user = kSmallStackCopy;
    specs.push_back(std::move(twin));
  }
}

void add_sparse_twin(std::vector<EventSpec>& specs, size_t index) {
  specs[index].attr.sample_type &= ~u64{PERF_SAMPLE_PERIOD};
  EventSpec twin = specs[index];
  twin.twin_of = index;
  twin.attr.sample_period = kSparsePeriod;
  specs.push_back(std::move(twin));
}

void set_sampling(EventSpec& spec, const SamplingOptions& options, bool cgroups) {
  Attr& attr = spec.attr;
  set_common(spec, options, kSampleRings);
  set_rate(spec, options);
  const bool is_wake_up = options.wall && attr.type == PERF_TYPE_TRACEPOINT && spec.name != kWakingEvent;
  if (!is_wake_up) is_ibs(spec) ? set_ibs_fields(attr, options) : set_call_graph(attr, options);
  // Kept registers stay in the file, where without a copy they would be of no use.
  if (options.wall && (!options.keep_stacks || attr.sample_stack_user != 0)) ask_for_futexes(attr);
  if (attr.type == PERF_TYPE_TRACEPOINT || spec.name == kTimedCallsEvent) attr.sample_type |= PERF_SAMPLE_RAW;
  if (options.data_addresses) attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC;
  attr.sample_type |= options.extra_fields;
  if (options.sampled != Levels::Both && !spec.levels_given) {
    attr.exclude_user = options.sampled == Levels::Kernel;
    attr.exclude_kernel = attr.exclude_hv = options.sampled == Levels::User;
    spec.levels_given = true;
  }
  attr.exclude_callchain_kernel = attr.exclude_kernel || options.in_chains == Levels::User || is_bpf_output(attr);
  if (cgroups) attr.sample_type |= PERF_SAMPLE_CGROUP;
  // On a hybrid CPU, the upper half names the type of core.
  if (attr.type == PERF_TYPE_HARDWARE && static_cast<u32>(attr.config) == PERF_COUNT_HW_CPU_CYCLES) {
    spec.if_unsupported = EventSpec::IfUnsupported::UseCpuClock;
  }
}

// In {leader,member}:S only the leader interrupts, and its samples carry the counts of all.
void set_leader_sampling(std::vector<EventSpec>& specs) {
  bool led = false;
  for (EventSpec& spec : specs) {
    if (!spec.in_group) led = spec.leader_samples;
    if (!led) continue;
    spec.attr.sample_type |= PERF_SAMPLE_READ;
    if (spec.in_group) spec.attr.sample_period = spec.attr.freq = 0;
  }
}

bool notes_cgroups(std::span<const EventSpec> specs, const SamplingOptions& options) {
  return options.all_cgroups ||
         std::ranges::any_of(specs, [](const EventSpec& spec) { return spec.cgroup.has_value(); });
}

EventSpec side_band_event(const SamplingOptions& options, const Target& target, bool cgroups) {
  EventSpec spec{.name = "dummy:u", .levels_given = true};
  set_common(spec, options, kSideBandRings);
  Attr& attr = spec.attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.sample_period = 1;
  attr.exclude_kernel = attr.exclude_hv = 1;
  attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
  attr.build_id = 1;
  // perf reads unwind tables through the mappings that hold them.
  attr.mmap_data = options.data_addresses || options.keep_stacks;
  attr.cgroup = cgroups;
  // A process may map its code on one CPU, or outside a cgroup, and be sampled on or in another.
  if (target.kind == Target::Kind::CpuWide) watch_whole_machine(spec);
  spec.tracking = true;
  return spec;
}

size_t sample_ring_pages(std::span<const EventSpec> specs, const SamplingOptions& options, const Target& target) {
  // A CPU runs one cgroup at a time, so copies of an event for other cgroups add nothing.
  std::map<size_t, u64> rates;
  for (const EventSpec& spec : specs)
    rates[spec.typed_position] = expected_rate(spec.attr) * (kTypicalSampleBytes + spec.attr.sample_stack_user);
  u64 rate = 0;
  for (const auto& [position, bytes] : rates) rate += bytes;
  const u64 most = std::clamp(std::bit_floor(kAllRings / count_rings(target)), kSmallestRing, kLargestRing);
  return pages_in(std::clamp(std::bit_ceil(options.left_running ? rate : rate / 8), kSmallestRing, most));
}

}  // namespace

u64 expected_rate(const Attr& attr) {
  if (attr.sample_period == 0) return 0;
  const u64 rate = attr.freq ? attr.sample_freq : is_clock(attr) ? kNsPerSecond / attr.sample_period : kAssumedRate;
  return std::min<u64>(rate, 1'000'000);
}

// Asked for build-ids, older kernels also flag other profilers' records of the same mapping as holding one. So it then
// identifies files by their inodes.
void watch_whole_machine(EventSpec& side_band) {
  side_band.whole_machine = true;
  side_band.attr.build_id = 0;
}

bool is_grouped(std::span<const EventSpec> specs, size_t index) {
  return specs[index].in_group || (index + 1 < specs.size() && specs[index + 1].in_group);
}

size_t count_rings(const Target& target) {
  return std::max<size_t>(target.per_thread ? target.threads.size() : target.cpus.size(), 1);
}

std::vector<EventSpec> with_sampling(std::vector<EventSpec> specs, const SamplingOptions& options) {
  const bool cgroups = notes_cgroups(specs, options);
  for (EventSpec& spec : specs) {
    if (!spec.ring) set_sampling(spec, options, cgroups);
  }
  set_leader_sampling(specs);
  for (EventSpec& spec : specs) {
    // On a hybrid CPU the first event is one for each type of core.
    const EventSpec& first = specs.front();
    const bool is_first = &spec == &first || (spec.one_core_type && spec.typed_position == first.typed_position &&
                                              spec.cgroup == first.cgroup);
    spec.attr.context_switch = (options.switch_events && is_first) || (options.wall && is_clock(spec.attr));
  }
  return specs;
}

SamplingPlan plan_sampling(std::vector<EventSpec> specs, const SamplingOptions& options, const Target& target,
                           bool shares_rings) {
  std::vector<size_t> on_budget;
  for (size_t index = 0; index < specs.size(); ++index) {
    if (is_on_budget(specs, index, options)) on_budget.push_back(index);
  }
  specs = with_sampling(std::move(specs), options);

  u64 largest_copy = 0;
  for (const EventSpec& spec : specs) largest_copy = std::max<u64>(largest_copy, spec.attr.sample_stack_user);
  // A ring too small for two of its samples would lose nearly all of them.
  const size_t room_for_copies = pages_in(std::bit_ceil(2 * largest_copy + 1));
  const size_t pages =
      std::max(options.ring_pages.value_or(sample_ring_pages(specs, options, target)), room_for_copies);
  if (!options.stack_copy_bytes && !options.left_running) add_twins(specs, target);
  for (const size_t index : on_budget) add_sparse_twin(specs, index);
  SamplingPlan plan{std::move(specs)};
  plan.specs.push_back(side_band_event(options, target, notes_cgroups(plan.specs, options)));
  // Its samples hold data addresses. One that stands in for a precise counter is seldom wanted for those.
  const auto samples_data = [](const EventSpec& spec) { return spec.pmu == kIbsOp && spec.attr.precise_ip == 0; };
  if (std::any_of(plan.specs.begin(), plan.specs.end(), samples_data)) plan.specs.back().attr.mmap_data = 1;
  plan.rings = {{.data_pages = pages, .least_data_pages = std::min(pages, pages_in(kLeastRing)), .wake_share = 0.25},
                {.data_pages = std::max(pages_in(shares_rings ? kSharedSideBandRing : kSideBandRing),
                                        options.ring_pages.value_or(0) / 2),
                 .least_data_pages = pages_in(kLeastSideBandRing)}};
  RingPlan& side_band = plan.rings[kSideBandRings];
  side_band.wake_share = double{kSideBandWakeBytes} / static_cast<double>(side_band.data_pages * page_size());
  for (RingPlan& ring : plan.rings) ring.shrinks_quietly = !options.ring_pages;
  const auto reads_group = [](const EventSpec& spec) { return spec.attr.sample_type & PERF_SAMPLE_READ; };
  if (std::any_of(plan.specs.begin(), plan.specs.end(), reads_group)) {
    for (EventSpec& spec : plan.specs) spec.attr.read_format |= PERF_FORMAT_GROUP;
  }
  return plan;
}

Attr unwound_attr(Attr attr) {
  const bool has_copy = attr.sample_type & PERF_SAMPLE_STACK_USER;
  if (!has_copy && !notes_futexes(attr)) return attr;
  attr.sample_type &= ~u64{PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER};
  attr.sample_regs_user = 0;
  if (has_copy) attr.exclude_callchain_user = 0;
  return attr;
}

}  // namespace prof
