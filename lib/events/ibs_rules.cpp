#include "events/ibs_rules.h"

#include <algorithm>

#include "base/notice.h"

namespace prof {
namespace {

constexpr u64 kIbsPeriodStep = 16;
// Only newer kernels insist on it.
constexpr u64 kLeastIbsOpPeriod = 144;

const Pmu* pmu_called(std::span<const Pmu> pmus, std::string_view name) {
  const auto found = std::find_if(pmus.begin(), pmus.end(), [&](const Pmu& pmu) { return pmu.name == name; });
  return found == pmus.end() ? nullptr : &*found;
}

std::optional<PmuField> ibs_filter_field(const EventSpec& spec, const Roots& roots) {
  const std::vector<Pmu> pmus = list_pmus(roots);
  const Pmu* pmu = pmu_called(pmus, spec.pmu);
  if (pmu == nullptr) return std::nullopt;
  const Result<PmuField> field = read_pmu_field(*pmu, "swfilt");
  return field && field->word == 2 ? std::optional(*field) : std::nullopt;
}

Status forward_to_ibs(EventSpec& spec, const Pmu& op) {
  Attr& attr = spec.attr;
  if (attr.precise_ip == 0 || (attr.type != PERF_TYPE_HARDWARE && attr.type != PERF_TYPE_RAW)) return {};
  const std::optional<u64> config = forwarded_ibs_config(attr);
  if (!config) {
    if (spec.highest_precision) return {};
    return fail_usage(fmt::format("cannot sample {}: AMD CPUs have no precise form of it", spec.name),
                      "only cycles, r76 and rc1 can be precise, through IBS; leave out the p, or use -e ibs_op//");
  }
  if (attr.precise_ip > 2 && !spec.highest_precision) {
    return fail_usage(fmt::format("cannot sample {}: AMD CPUs do not have that precision", spec.name),
                      "p and pp use IBS, whose addresses are exact");
  }
  spec.pmu = op.name;
  attr.type = op.type;
  attr.config = *config;
  attr.precise_ip = attr.precise_ip == 1 ? 1 : 2;
  return {};
}

Status check_ibs_period(const EventSpec& spec, u64 period) {
  const u64 count_bits = spec.pmu == kIbsOp ? 0x7f0'ffff : 0xffff;
  if ((spec.attr.config & count_bits) != 0) {
    return fail_usage(fmt::format("cannot sample {}: its config holds a period", spec.name),
                      "clear those bits, and give the period with -c or period=");
  }
  if (period % kIbsPeriodStep == 0) return {};
  const u64 below = period - period % kIbsPeriodStep;
  const u64 above = below + kIbsPeriodStep;
  return fail_usage(
      fmt::format("cannot sample {} every {} events: an IBS period is a multiple of 16", spec.name, period),
      below == 0 ? fmt::format("the least is {}", above) : fmt::format("the nearest are {} and {}", below, above));
}

}  // namespace

Status prepare_ibs_events(std::span<EventSpec> specs, std::optional<u64> period, std::span<const Pmu> pmus) {
  const Pmu* op = pmu_called(pmus, kIbsOp);
  std::vector<std::string> in_group;  // the IBS PMUs of the group so far
  for (EventSpec& spec : specs) {
    if (!spec.in_group) in_group.clear();
    // IBS has one precision, and an event that names it must not be replaced.
    if (is_ibs(spec)) spec.attr.precise_ip = spec.highest_precision = false;
    if (op != nullptr) PROF_TRY(forward_to_ibs(spec, *op));
    if (!is_ibs(spec)) continue;
    const Attr& attr = spec.attr;
    PROF_TRY(check_ibs_period(spec, attr.freq ? 0 : attr.sample_period != 0 ? attr.sample_period : period.value_or(0)));
    if (std::count(in_group.begin(), in_group.end(), spec.pmu) != 0) {
      return fail_usage(fmt::format("cannot sample {}: its group has another event of {}", spec.name, spec.pmu),
                        "an IBS PMU runs one event at a time; take them out of the group");
    }
    in_group.push_back(spec.pmu);
  }
  return {};
}

void ask_for_ibs_filter(EventSpec& spec, const Roots& roots) {
  Attr& attr = spec.attr;
  if (!is_ibs(spec) || !(attr.exclude_user || attr.exclude_kernel)) return;
  if (const std::optional<PmuField> field = ibs_filter_field(spec, roots)) attr.config2 |= field->spread(1);
}

Notice sample_without_ibs(EventSpec& spec) {
  Attr& attr = spec.attr;
  const bool counts_ops = (attr.config & kIbsCountsOps) != 0;
  attr.type = counts_ops ? PERF_TYPE_RAW : PERF_TYPE_HARDWARE;
  attr.config = counts_ops ? kAmdRetiredOps : u64{PERF_COUNT_HW_CPU_CYCLES};
  attr.config2 = 0;
  attr.precise_ip = 0;
  attr.sample_type &= ~u64{PERF_SAMPLE_RAW};
  spec.pmu.clear();
  spec.highest_precision = false;
  return make_notice(NoticeKind::NotPrecise, {spec.name});
}

std::vector<std::string> ibs_remedies(const EventSpec& spec, const Scope& scope, const Roots& roots) {
  const Attr& attr = spec.attr;
  if (attr.sample_period == 0)
    return {"IBS samples, and cannot count: give it to 'prof record', with a rate of its own"};
  std::vector<std::string> lines;
  const bool can_filter = ibs_filter_field(spec, roots).has_value();
  if ((attr.exclude_user || attr.exclude_kernel) && !can_filter) {
    lines.emplace_back(
        "this kernel's IBS cannot tell user space from the kernel (it has no swfilt): leave out u, k, "
        "--all-user and --all-kernel");
  }
  if (attr.exclude_host) lines.emplace_back("IBS cannot tell guests from the host: leave out G");
  if (spec.pmu == kIbsOp && !attr.freq && attr.sample_period < kLeastIbsOpPeriod)
    lines.push_back(fmt::format("newer kernels take no period under {} for ibs_op", kLeastIbsOpPeriod));
  // The filter is younger than IBS for tasks.
  if (!can_filter && (thread_of(scope) || spec.cgroup)) {
    lines.emplace_back(
        spec.cgroup ? "on Linux 6.1 and older, IBS samples only whole CPUs: use -a --all-cgroups in place of -G"
                    : "on Linux 6.1 and older, IBS samples only whole CPUs: use -a, then 'prof report --pid' or -c");
  }
  if (lines.empty()) lines.emplace_back("IBS does not take these terms on this CPU; ldlat is from 128 to 2048");
  return lines;
}

}  // namespace prof
