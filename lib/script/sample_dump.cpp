#include "script/sample_dump.h"

#include <bit>

#include "script/appendf.h"

namespace prof {
namespace {

std::string dumped_register_name(std::string_view architecture, size_t bit) {
  constexpr std::string_view kX86[] = {"AX", "BX",    "CX", "DX", "SI", "DI", "BP", "SP",
                                       "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS"};
  constexpr std::string_view kArm64[] = {"lr", "sp", "pc"};
  constexpr std::string_view kArm[] = {"fp", "ip", "sp", "lr", "pc"};
  if (architecture == "x86_64" || (architecture.starts_with('i') && architecture.ends_with("86"))) {
    if (bit < 16) return std::string(kX86[bit]);
    if (bit < 24) return fmt::format("R{}", bit - 8);
    if (bit >= 32) return fmt::format("XMM{}", (bit - 32) / 2);
  } else if (architecture == "aarch64" || architecture == "arm64") {
    if (bit < 30) return fmt::format("x{}", bit);
    if (bit < 33) return std::string(kArm64[bit - 30]);
    if (bit == 46) return "vg";
  } else if (architecture.starts_with("arm")) {
    if (bit < 11) return fmt::format("r{}", bit);
    if (bit < 16) return std::string(kArm[bit - 11]);
  }
  return "unknown";
}

void dump_registers(std::string_view kind, u64 mask, const SampledRegisters& registers, std::string_view architecture,
                    std::string& out) {
  constexpr std::string_view kAbis[] = {"none", "32-bit", "64-bit", "unknown"};
  if (registers.abi == PERF_SAMPLE_REGS_ABI_NONE) return;
  appendf(out, "... {} regs: mask {:#x} ABI {}\n", kind, mask, kAbis[std::min<u64>(registers.abi, 3)]);
  for (size_t index = 0; index < registers.values.size(); ++index, mask &= mask - 1) {
    appendf(out, ".... {:<5} 0x{:016x}\n", dumped_register_name(architecture, std::countr_zero(mask)),
            registers.values[index]);
  }
}

void dump_addresses(std::string_view title, Words addresses, std::string& out) {
  appendf(out, "... {}: nr:{}\n", title, addresses.size());
  for (size_t index = 0; index < addresses.size(); ++index) {
    appendf(out, "..... {:2}: {:016x}\n", index, addresses[index]);
  }
}

// The newest branch's target, then where each call was made.
void add_lbr_calls(Words branches, std::vector<u64>& calls) {
  if (!branches.empty()) calls.push_back(branches[1]);
  for (size_t word = 0; word < branches.size(); word += 3) calls.push_back(branches[word]);
}

void dump_lbr_chain(const Sample& sample, std::string& out) {
  std::vector<u64> chain;
  for (size_t index = 0; index < sample.chain.size(); ++index) {
    chain.push_back(sample.chain[index]);
    if (chain.back() != static_cast<u64>(PERF_CONTEXT_USER)) continue;
    if (sample.branches.empty()) return;
    add_lbr_calls(Words(sample.branches), chain);
    return dump_addresses("LBR call chain", Words(chain), out);
  }
}

std::string_view branch_kind_name(u64 flags) {
  constexpr std::string_view kKinds[] = {"",         "COND", "UNCOND",  "IND",    "CALL",
                                         "IND_CALL", "RET",  "SYSCALL", "SYSRET", "COND_CALL",
                                         "COND_RET", "ERET", "IRQ",     "SERROR", "NO_TX"};
  constexpr std::string_view kExtendedKinds[] = {"FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1",
                                                 "ARCH_2",     "ARCH_3",     "ARCH_4",     "ARCH_5"};
  const u64 kind = flags >> 20 & 0xf;
  const u64 extended = flags >> 26 & 0xf;
  if (kind < std::size(kKinds)) return kKinds[kind];
  return extended < std::size(kExtendedKinds) ? kExtendedKinds[extended] : "";
}

void dump_branches(Words branches, bool call_stack, std::string& out) {
  if (call_stack) {
    std::vector<u64> calls;
    add_lbr_calls(branches, calls);
    return dump_addresses("branch callstack", Words(calls), out);
  }
  appendf(out, "... branch stack: nr:{}\n", branches.size() / 3);
  for (size_t word = 0; word < branches.size(); word += 3) {
    const u64 flags = branches[word + 2];
    appendf(out, "..... {:2}: {:016x} -> {:016x} {} cycles {}{}{}{} {:x} {}\n", word / 3, branches[word],
            branches[word + 1], flags >> 4 & 0xffff, flags & 1 ? 'M' : ' ', flags & 2 ? 'P' : ' ',
            flags & 8 ? 'A' : ' ', flags & 4 ? 'T' : ' ', flags >> 33, branch_kind_name(flags));
  }
}

std::string page_size_name(u64 size) {
  if (size == 0) return "N/A";
  size_t unit = 0;
  for (; size >= 1024 && unit < 3; size /= 1024) ++unit;
  return fmt::format("{}{}", size, "BKMG"[unit]);
}

void dump_counts(u64 format, Bytes bytes, std::string& out) {
  std::vector<CounterValue> values;
  out += "... sample_read:\n";
  if (!parse_counts(format, bytes, values) || values.empty()) return;
  if (format & PERF_FORMAT_TOTAL_TIME_ENABLED) appendf(out, "...... time enabled {:016x}\n", values[0].enabled_ns);
  if (format & PERF_FORMAT_TOTAL_TIME_RUNNING) appendf(out, "...... time running {:016x}\n", values[0].running_ns);
  if (format & PERF_FORMAT_GROUP) appendf(out, ".... group nr {}\n", values.size());
  for (const CounterValue& counter : values) {
    appendf(out, "..... id {:016x}, value {:016x}", counter.id, counter.value);
    if (format & kFormatLost) appendf(out, ", lost {}", counter.lost);
    out += '\n';
  }
}

void dump_memory_fields(u64 fields, const Sample& sample, std::string& out) {
  if (fields & PERF_SAMPLE_WEIGHT_STRUCT) {
    appendf(out, "... weight: {},{:#x},{:#x}\n", sample.weight & 0xffff'ffff, sample.weight >> 32 & 0xffff,
            sample.weight >> 48);
  } else if (fields & PERF_SAMPLE_WEIGHT) {
    appendf(out, "... weight: {}\n", sample.weight);
  }
  if (fields & PERF_SAMPLE_DATA_SRC) appendf(out, " . data_src: {:#x}\n", sample.data_source);
  if (fields & PERF_SAMPLE_PHYS_ADDR) appendf(out, " .. phys_addr: {:#x}\n", sample.physical_address);
  if (fields & PERF_SAMPLE_DATA_PAGE_SIZE) {
    appendf(out, " .. data page size: {}\n", page_size_name(sample.data_page_size));
  }
  if (fields & PERF_SAMPLE_CODE_PAGE_SIZE) {
    appendf(out, " .. code page size: {}\n", page_size_name(sample.code_page_size));
  }
  if (fields & PERF_SAMPLE_TRANSACTION) appendf(out, "... transaction: {:x}\n", sample.transaction);
}

}  // namespace

void append_sample_dump(const Attr& attr, Record record, std::string_view architecture, std::string& out) {
  Sample sample;
  if (!parse_sample(attr, record, sample)) {
    out += " [malformed]\n";
    return;
  }
  const u64 fields = attr.sample_type;
  const bool lbr_calls = fields & PERF_SAMPLE_BRANCH_STACK && attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
  appendf(out, "(IP, {:#x}): {}/{}: {} period: {} addr: {}\n", sample.misc, static_cast<i32>(sample.pid),
          static_cast<i32>(sample.tid), c_hex(sample.ip), sample.period, c_hex(sample.address));
  if (fields & PERF_SAMPLE_CALLCHAIN) {
    if (lbr_calls) dump_lbr_chain(sample, out);
    dump_addresses("FP chain", sample.chain, out);
  }
  if (fields & PERF_SAMPLE_BRANCH_STACK) dump_branches(Words(sample.branches), lbr_calls, out);
  dump_registers("user", attr.sample_regs_user, sample.user_registers, architecture, out);
  dump_registers("intr", attr.sample_regs_intr, sample.interrupt_registers, architecture, out);
  if (fields & PERF_SAMPLE_STACK_USER) {
    // perf gives the offset of the stack's size field.
    Attr before = attr;
    before.sample_type &= (PERF_SAMPLE_STACK_USER - 1) | PERF_SAMPLE_IDENTIFIER;
    appendf(out, "... ustack: size {}, offset {:#x}\n", sample.user_stack.size(), encoded_size(before, sample));
  }
  dump_memory_fields(fields, sample, out);
  if (fields & PERF_SAMPLE_READ) dump_counts(attr.read_format, sample.counts, out);
}

}  // namespace prof
