#include "session/trace_plan.h"

#include <bit>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "events/pt_terms.h"
#include "session/address_filter.h"

namespace prof {
namespace {

// Some tens of milliseconds of a busy CPU.
constexpr u64 kUsualAuxBytes = u64{4} << 20;
constexpr u64 kAllAuxBytes = u64{512} << 20;
// About 20,000 context switches.
constexpr u64 kSwitchRingBytes = u64{1} << 20;
constexpr u64 kShortestPsbPeriodBytes = 2048;

bool is_trace(const EventSpec& spec) { return spec.pmu == kIntelPtPmu; }

Status check_trace_request(std::span<const EventSpec> specs, size_t index, const SamplingOptions& options) {
  if (std::count_if(specs.begin(), specs.end(), is_trace) > 1) {
    return fail_usage("a CPU can run only one Intel PT event at a time",
                      "give one intel_pt event; with -G, name one cgroup, such as the parent of those that you want");
  }
  if (is_grouped(specs, index)) return fail_usage("an Intel PT event cannot be in a group", "give it an -e of its own");
  if (specs[index].attr.sample_period != 0)
    return fail_usage("an Intel PT event has no period or frequency", "choose one when decoding: --itrace=i100us");
  if (options.clock_given) {
    return fail_usage("-k cannot go with Intel PT", "the kernel relates the trace's timestamps only to its own clock");
  }
  return {};
}

void set_tracing(EventSpec& spec, const SamplingOptions& options) {
  Attr& attr = spec.attr;
  spec.ring = kTraceRings;
  attr.exclude_idle = 1;
  if (spec.levels_given) return;
  attr.exclude_user = options.sampled == SamplingOptions::Levels::Kernel;
  attr.exclude_kernel = !attr.exclude_user;
  attr.exclude_hv = 1;
  spec.levels_given = true;
}

RingPlan trace_ring(const SamplingOptions& options, const Target& target) {
  const u64 usual = std::min(kUsualAuxBytes, std::bit_floor(kAllAuxBytes / count_rings(target)));
  const u64 bytes = options.aux_bytes.value_or(std::max(usual, std::bit_ceil(options.snapshot_bytes.value_or(0))));
  // Truncation shows only as a record, and a snapshot is never truncated.
  return {.data_pages = options.snapshot ? 0U : 1U,
          .shrinks_quietly = !options.aux_bytes,
          .aux_pages = std::max<size_t>(bytes / page_size(), 1),
          .aux_overwrite = options.snapshot};
}

PtTraceInfo describe_trace(const Pmu& pmu, const SamplingOptions& options, const Target& target) {
  using Switches = PtTraceInfo::Switches;
  const std::string ratio = read_line(pmu.directory + "/tsc_art_ratio").value_or("");
  const std::vector<std::string_view> parts = split(ratio, ':');
  const Switches per_cpu = target.kind == Target::Kind::CpuWide ? Switches::CpuWide : Switches::OfTasks;
  return {.pmu_type = pmu.type,
          .switches = target.per_thread ? Switches::None : per_cpu,
          .snapshot = options.snapshot,
          .per_cpu = !target.per_thread,
          .tsc_mask = pt_term_mask(pmu, "tsc"),
          .noretcomp_mask = pt_term_mask(pmu, "noretcomp"),
          .mtc_mask = pt_term_mask(pmu, "mtc"),
          .mtc_period_mask = pt_term_mask(pmu, "mtc_period"),
          .cyc_mask = pt_term_mask(pmu, "cyc"),
          .tsc_ctc_numerator = parse_u64(parts.front()).value_or(0),
          .tsc_ctc_denominator = parse_u64(parts.back()).value_or(0),
          .max_nonturbo_ratio = static_cast<u64>(read_integer(pmu.directory + "/max_nonturbo_ratio").value_or(0)),
          .has_event_trace = pt_capability(pmu, "event_trace") != 0};
}

std::vector<Notice> explain_weak_trace(const Pmu& pmu, const Attr& attr, const PtTraceInfo& info, u64 kept_bytes) {
  std::vector<Notice> notices;
  if (info.per_cpu && (attr.config & info.tsc_mask) == 0) {
    notices.push_back(make_notice(NoticeKind::TraceWithoutTimestamps));
  } else if (info.switches == PtTraceInfo::Switches::CpuWide && (attr.config & (info.mtc_mask | info.cyc_mask)) == 0) {
    // Such a trace is not restarted at a switch, so nothing there gives the time.
    notices.push_back(make_notice(NoticeKind::TraceWithFewTimestamps));
  }
  const u64 psb_bytes = kShortestPsbPeriodBytes << pt_term_value(pmu, "psb_period", attr.config);
  if (info.snapshot && kept_bytes < 2 * psb_bytes) {
    notices.push_back(make_notice(NoticeKind::SnapshotTooSmall, {kept_bytes, psb_bytes}));
  }
  return notices;
}

}  // namespace

Result<TracePlan> plan_tracing(std::vector<EventSpec> specs, const SamplingOptions& options, const Target& target,
                               EventCatalog& catalog) {
  const auto index = static_cast<size_t>(std::find_if(specs.begin(), specs.end(), is_trace) - specs.begin());
  if (index == specs.size()) {
    if (!options.snapshot && !options.aux_bytes) return TracePlan{plan_sampling(std::move(specs), options, target)};
    return fail_usage(fmt::format("{} is for a hardware trace", options.snapshot ? "--snapshot" : "-m ,SIZE"),
                      "add -e intel_pt//u");
  }
  PROF_TRY(check_trace_request(specs, index, options));
  const Pmu& pmu = *std::ranges::find(catalog.pmus(), kIntelPtPmu, &Pmu::name);
  set_tracing(specs[index], options);
  TracePlan plan{plan_sampling(std::move(specs), options, target), describe_trace(pmu, options, target)};

  for (EventSpec& spec : plan.sampling.specs) {
    // With a clock of its own, an event's first page does not say how to convert the TSC.
    spec.attr.use_clockid = spec.attr.context_switch = 0;
    spec.attr.clockid = 0;
  }
  EventSpec& trace = plan.sampling.specs[index];
  Attr& side_band = plan.sampling.specs.back().attr;
  trace.attr.sample_period = 1;
  trace.attr.read_format = side_band.read_format;
  side_band.context_switch = plan.info->per_cpu || options.switch_events;
  side_band.text_poke = !trace.attr.exclude_kernel;
  if (!trace.filter.empty()) {
    const FilterRules rules{pt_capability(pmu, "num_address_ranges"), target.kind != Target::Kind::CpuWide,
                            !trace.attr.exclude_kernel};
    plan.info->filter = trace.filter = PROF_TRY(resolve_address_filter(trace.filter, rules, catalog.roots()));
  }

  std::vector<RingPlan>& rings = plan.sampling.rings;
  if (side_band.context_switch && !options.ring_pages)
    rings[kSideBandRings].data_pages = kSwitchRingBytes / page_size();
  rings[kSideBandRings].wake_share = 0;
  rings.push_back(trace_ring(options, target));
  const u64 aux_bytes = rings.back().aux_pages * page_size();
  if (options.snapshot_bytes > aux_bytes) {
    return fail_usage(fmt::format("a snapshot of {} does not fit in an AUX buffer of {}",
                                  format_size(*options.snapshot_bytes), format_size(aux_bytes)),
                      "give a larger -m ,SIZE");
  }
  plan.notices = explain_weak_trace(pmu, trace.attr, *plan.info, options.snapshot_bytes.value_or(aux_bytes));
  return plan;
}

Attr stored_trace_attr(Attr opened, const Attr& side_band) {
  opened.sample_type = side_band.sample_type;
  opened.sample_id_all = side_band.sample_id_all;
  return opened;
}

TscConversion read_tsc_conversion(const perf_event_mmap_page& control) {
  for (;;) {
    const u32 sequence = __atomic_load_n(&control.lock, __ATOMIC_ACQUIRE);
    const TscConversion clock{control.time_shift, control.time_mult, control.time_zero,
                              control.cap_user_time_zero != 0};
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (__atomic_load_n(&control.lock, __ATOMIC_ACQUIRE) == sequence) return clock.valid ? clock : TscConversion();
  }
}

}  // namespace prof
