#include "script/field_text.h"

#include <bit>
#include <ctime>

#include "script/columns.h"

namespace prof {
namespace {

using Labels = std::initializer_list<std::string_view>;

u64 bits_at(u64 word, int first, int count) { return word >> first & ((u64{1} << count) - 1); }

std::string_view label_at(Labels labels, u64 index) { return index < labels.size() ? labels.begin()[index] : ""; }

void add_alternative(std::string& text, std::string_view label) {
  if (!text.empty() && !label.empty()) text += " or ";
  text += label;
}

std::string labels_of_bits(u64 bits, Labels labels) {
  std::string text;
  for (size_t bit = 0; bit < labels.size(); ++bit) {
    if (bits_at(bits, static_cast<int>(bit), 1) != 0) add_alternative(text, label_at(labels, bit));
  }
  return text;
}

// The label of the lowest bit that is set.
std::string_view first_label(u64 bits, Labels labels, std::string_view otherwise) {
  return bits == 0 ? otherwise : label_at(labels, static_cast<u64>(std::countr_zero(bits)));
}

// The level and the TLB fields both have their hit in bit 1 and their miss in bit 2.
std::string with_outcome(const std::string& where, u64 bits) {
  return (where.empty() ? "N/A" : where) + ((bits & 2) != 0 ? " hit" : "") + ((bits & 4) != 0 ? " miss" : "");
}

std::string memory_level(u64 source) {
  const u64 bits = bits_at(source, PERF_MEM_LVL_SHIFT, 14);
  const u64 hops = bits_at(source, 43, 3);
  std::string text = hops != 0
                         ? ""
                         : labels_of_bits(bits, {"N/A", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM",
                                                 "Remote RAM (1 hop)", "Remote RAM (2 hops)", "Remote Cache (1 hop)",
                                                 "Remote Cache (2 hops)", "I/O", "Uncached"});
  add_alternative(text, label_at({"", "L1", "L2", "L3", "L4", "L5", "L6", "L7", "L8", "CXL", "I/O", "Any cache",
                                  "LFB/MAB", "RAM", "PMEM", "N/A"},
                                 bits_at(source, PERF_MEM_LVLNUM_SHIFT, 4)));
  text.insert(0, label_at({"", "core, same node ", "node, same socket ", "socket, same board ", "board "}, hops));
  if (bits_at(source, PERF_MEM_REMOTE_SHIFT, 1) != 0) text.insert(0, "Remote ");
  return with_outcome(text, bits);
}

std::string register_label(std::string_view architecture, int number) {
  std::string_view name;
  const auto index = static_cast<u64>(number);
  if (architecture == "aarch64" || architecture == "arm64") {
    if (number < 30) return fmt::format("x{}", number);
    name = label_at({"lr", "sp", "pc"}, index - 30);
  } else if (architecture.starts_with("arm")) {
    if (number < 11) return fmt::format("r{}", number);
    name = label_at({"fp", "ip", "sp", "lr", "pc"}, index - 11);
  } else if (architecture.starts_with("x86") || architecture.ends_with("86")) {
    if (number >= 32) return fmt::format("XMM{}", (number - 32) / 2);
    if (number >= 16) return fmt::format("R{}", number - 8);
    name = label_at({"AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS"},
                    index);
  }
  return std::string(name.empty() ? "unknown" : name);
}

}  // namespace

void append_misc_letters(Record record, std::string& out) {
  const size_t start = out.size();
  out += label_at({"", "K", "U", "H", "G", "g"}, record.misc() & PERF_RECORD_MISC_CPUMODE_MASK);
  const bool marked = (record.misc() & PERF_RECORD_MISC_MMAP_DATA) != 0;  // the bit means something else for each type
  switch (record.type()) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
      if (marked) out += 'M';
      break;
    case PERF_RECORD_COMM:
      if (marked) out += 'E';
      break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
      if (marked) out += (record.misc() & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0 ? "Sp" : "S";
      break;
    default:
      break;
  }
  pad_from(out, start, 6);
}

void append_date_and_time(u64 unix_s, std::string& out) {
  const auto seconds = static_cast<time_t>(unix_s);
  tm local{};
  ::localtime_r(&seconds, &local);
  std::array<char, 64> text{};
  out.append(text.data(), std::strftime(text.data(), text.size(), "%F %T", &local));
}

void append_data_source(u64 source, std::string& out) {
  const std::string snoop =
      labels_of_bits(bits_at(source, PERF_MEM_SNOOP_SHIFT, 5) | bits_at(source, PERF_MEM_SNOOPX_SHIFT, 2) << 5,
                     {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"});
  const u64 tlb = bits_at(source, PERF_MEM_TLB_SHIFT, 7);
  const u64 blocked = bits_at(source, PERF_MEM_BLK_SHIFT, 3);
  out +=
      fmt::format("{:16x} |OP {}|LVL {}|SNP {}|TLB {}|LCK {}|BLK {}", source,
                  first_label(bits_at(source, PERF_MEM_OP_SHIFT, 5), {"N/A", "LOAD", "STORE", "PFETCH", "EXEC"}, "No"),
                  memory_level(source), snoop.empty() ? "N/A" : snoop,
                  with_outcome(labels_of_bits(tlb, {"N/A", "", "", "L1", "L2", "Walker", "Fault"}), tlb),
                  first_label(bits_at(source, PERF_MEM_LOCK_SHIFT, 2), {"N/A", "Yes"}, "No"),
                  label_at({" N/A", " Data", " Addr", " Data Addr"}, (blocked & 1) != 0 ? 0 : blocked >> 1));
}

void append_registers(std::string_view architecture, u64 mask, const SampledRegisters& registers, std::string& out) {
  if (registers.abi == PERF_SAMPLE_REGS_ABI_NONE) return;
  out += fmt::format(" ABI:{} ", registers.abi);
  for (size_t index = 0; mask != 0 && index < registers.values.size(); mask &= mask - 1, ++index) {
    out += fmt::format("{:>5}:{:#x} ", register_label(architecture, std::countr_zero(mask)), registers.values[index]);
  }
}

void append_branch_flags(u64 flags, std::string& out) {
  out +=
      fmt::format("/{}/{}/{}/{}/{} ", first_label(bits_at(flags, 0, 2), {"M", "P"}, "-"),
                  bits_at(flags, 2, 1) != 0 ? 'X' : '-', bits_at(flags, 3, 1) != 0 ? 'A' : '-', bits_at(flags, 4, 16),
                  label_at({"", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET", "COND_CALL",
                            "COND_RET", "ERET", "IRQ", "SERROR", "NO_TX"},
                           bits_at(flags, 20, 4)));
}

void append_page_size(u64 bytes, std::string& out) {
  size_t unit = 0;
  for (; bytes >= 1024 && unit < 3; bytes /= 1024) ++unit;
  out += bytes == 0 ? " N/A" : fmt::format(" {}{}", bytes, "BKMG"[unit]);
}

}  // namespace prof
