#include "events/pt_terms.h"

#include <bit>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

struct PtTermRule {
  const char* term;
  std::string_view capability;
  std::string_view values = {};  // a capability with one bit for each value that the term may have
};

constexpr PtTermRule kPtTermRules[] = {
    {"cyc", "psb_cyc"},
    {"cyc_thresh", "psb_cyc", "cycle_thresholds"},
    {"psb_period", "psb_cyc", "psb_periods"},
    {"mtc", "mtc"},
    {"mtc_period", "mtc", "mtc_periods"},
    {"ptw", "ptwrite"},
    {"fup_on_ptw", "ptwrite"},
    {"pwr_evt", "power_event_trace"},
    {"event", "event_trace"},
    {"notnt", "tnt_disable"},
};

// A PSB every 16 KB, and an MTC every 8 ticks of the crystal clock.
constexpr int kUsualPtPeriod = 3;

// The greatest that is no more than the usual one, or else the least.
u64 usual_period_among(u64 allowed) {
  const u64 up_to_usual = allowed & ((u64{2} << kUsualPtPeriod) - 1);
  if (up_to_usual != 0) return std::bit_width(up_to_usual) - 1;
  return allowed == 0 ? 0 : std::countr_zero(allowed);
}

std::string list_set_bits(u64 bits) {
  std::vector<std::string> values;
  for (; bits != 0; bits &= bits - 1) values.push_back(std::to_string(std::countr_zero(bits)));
  return join(values, ", ");
}

}  // namespace

u64 pt_capability(const Pmu& pmu, std::string_view name) {
  return parse_u64(read_line(fmt::format("{}/caps/{}", pmu.directory, name)).value_or(""), 16).value_or(0);
}

u64 pt_term_mask(const Pmu& pmu, const std::string& term) {
  return read_pmu_field(pmu, term).value_or(PmuField()).mask;
}

u64 pt_term_value(const Pmu& pmu, const std::string& term, u64 config) {
  const u64 mask = pt_term_mask(pmu, term);
  return mask == 0 ? 0 : (config & mask) >> std::countr_zero(mask);
}

u64 default_pt_config(const Pmu& pmu) {
  const auto term = [&](const char* name, u64 value) { return PmuField{0, pt_term_mask(pmu, name)}.spread(value); };
  u64 config = term("tsc", 1) | term("pt", 1) | term("branch", 1);
  if (pt_capability(pmu, "mtc") != 0)
    config |= term("mtc", 1) | term("mtc_period", usual_period_among(pt_capability(pmu, "mtc_periods")));
  if (pt_capability(pmu, "psb_cyc") != 0)
    config |= term("psb_period", usual_period_among(pt_capability(pmu, "psb_periods")));
  return config;
}

Status check_pt_config(const Pmu& pmu, u64 config) {
  const auto value_of = [&](const char* term) { return pt_term_value(pmu, term, config); };
  for (const PtTermRule& rule : kPtTermRules) {
    const u64 value = value_of(rule.term);
    // The kernel takes 0 for the other periods, whatever the capability says (pt_event_valid).
    if (value == 0 && !(rule.values == "mtc_periods" && value_of("mtc") != 0)) continue;
    if (pt_capability(pmu, rule.capability) == 0) {
      return fail_usage(fmt::format("this processor's Intel PT does not have '{}'", rule.term),
                        fmt::format("leave it out: {}/caps/{} is 0", pmu.directory, rule.capability));
    }
    if (rule.values.empty()) continue;
    const u64 allowed = pt_capability(pmu, rule.values);
    if (value < 64 && (allowed >> value & 1) != 0) continue;
    return fail_usage(fmt::format("this processor's Intel PT does not take {}={}", rule.term, value),
                      allowed == 0 ? "leave it out" : "it takes " + list_set_bits(allowed));
  }
  if (value_of("fup_on_ptw") != 0 && value_of("ptw") == 0) return fail_usage("fup_on_ptw needs ptw", "add ptw");
  if (value_of("branch") != 0 && value_of("pt") == 0)
    return fail_usage("the kernel refuses 'branch' with pt=0", "leave out pt=0");
  return {};
}

}  // namespace prof
