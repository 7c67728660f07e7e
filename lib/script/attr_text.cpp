#include "script/attr_text.h"

#include <algorithm>

#include "base/text.h"
#include "script/appendf.h"

namespace prof {
namespace {

// Each list is in the order of the bits.
constexpr std::string_view kSampleTypeNames =
    "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER WEIGHT DATA_SRC "
    "IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT";
constexpr std::string_view kReadFormatNames = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
constexpr std::string_view kBranchSampleNames =
    "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK IND_JUMP CALL NO_FLAGS "
    "NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS";
constexpr std::string_view kAttrFlagNames =
    "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq inherit_stat "
    "enable_on_exec task watermark precise_ip mmap_data sample_id_all exclude_host exclude_guest "
    "exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward "
    "namespaces ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap";

// perf's order for the sample fields, which is not that of their bits.
constexpr std::string_view kSampleTypeOrder =
    "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER IDENTIFIER "
    "REGS_INTR DATA_SRC WEIGHT PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT";

std::string name_bits(u64 bits, std::string_view by_bit, std::string_view order) {
  const std::vector<std::string_view> names = split_words(by_bit);
  std::vector<std::string> set;
  for (const std::string_view name : split_words(order)) {
    if (bits >> (std::find(names.begin(), names.end(), name) - names.begin()) & 1) set.emplace_back(name);
  }
  return join(set, "|");
}

}  // namespace

void append_attr_text(const Attr& attr, std::string& out) {
  const auto decimal = [&](std::string_view name, auto value) {
    if (value != 0) appendf(out, ", {} = {}", name, value);
  };
  const auto hex = [&](std::string_view name, u64 value) {
    if (value != 0) appendf(out, ", {} = {:#x}", name, value);
  };
  const auto named = [&](std::string_view name, u64 bits, std::string_view by_bit, std::string_view order) {
    if (bits != 0) appendf(out, ", {} = {}", name, name_bits(bits, by_bit, order));
  };
  decimal("type", attr.type);
  decimal("size", attr.size);
  hex("config", attr.config);
  decimal("{ sample_period, sample_freq }", attr.sample_period);
  named("sample_type", attr.sample_type, kSampleTypeNames, kSampleTypeOrder);
  named("read_format", attr.read_format, kReadFormatNames, kReadFormatNames);
  u64 flags = load<u64>(bytes_of(attr).data() + offsetof(Attr, read_format) + sizeof attr.read_format);
  for (const std::string_view name : split_words(kAttrFlagNames)) {
    const int width = name == "precise_ip" ? 2 : 1;
    decimal(name, flags & ((1U << width) - 1));
    flags >>= width;
  }
  decimal("{ wakeup_events, wakeup_watermark }", attr.wakeup_events);
  decimal("bp_type", attr.bp_type);
  hex("{ bp_addr, config1 }", attr.config1);
  hex("{ bp_len, config2 }", attr.config2);
  named("branch_sample_type", attr.branch_sample_type, kBranchSampleNames, kBranchSampleNames);
  hex("sample_regs_user", attr.sample_regs_user);
  decimal("sample_stack_user", attr.sample_stack_user);
  decimal("clockid", attr.clockid);
  hex("sample_regs_intr", attr.sample_regs_intr);
  decimal("aux_watermark", attr.aux_watermark);
  decimal("sample_max_stack", attr.sample_max_stack);
  decimal("aux_sample_size", attr.aux_sample_size);
  decimal("sig_data", attr.sig_data);
}

}  // namespace prof
