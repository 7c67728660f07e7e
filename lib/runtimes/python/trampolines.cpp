#include "runtimes/python/trampolines.h"

namespace prof::python {
namespace {

constexpr size_t kMostTrampolinePages = 1 << 16;
constexpr int kTrampolinePageBits = 12;

}  // namespace

// How many bytes the trampoline has on the stack at `address`, besides the return address. Empty for other code.
std::optional<u64> Trampolines::pushed_at(u64 address) const {
  struct Form {
    std::string_view code;
    size_t pushed_from;
    Architecture architecture = Architecture::X86_64;
  };
  static constexpr Form kForms[] = {
      {"\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", 4},  // sub $8, %rsp; call *%rcx; add $8, %rsp; ret
      {"\x55\x48\x89\xe5\xff\xd1\x5d\xc3", 1},              // push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret
      // stp x29, x30, [sp, #-16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], #16
      {{"\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x60\x00\x3f\xd6\xfd\x7b\xc1\xa8", 16}, 4, Architecture::Aarch64},
  };
  constexpr u64 kAround = 16;
  constexpr u64 kEndbrSize = 4;
  const u64 page = address >> kTrampolinePageBits << kTrampolinePageBits;
  const u64 start = address - std::min(address - page, kAround);
  std::array<u8, 2 * kAround> bytes{};
  if (!memory_.read(start, bytes) && !memory_.read(start, std::span(bytes).first(kAround))) return std::nullopt;
  const std::string_view text = as_text(bytes);
  const size_t here = address - start;
  for (const auto& [code, pushed_from, architecture] : kForms) {
    if (architecture != architecture_) continue;
    for (size_t at = text.find(code); at != std::string_view::npos; at = text.find(code, at + 1)) {
      if (here + kEndbrSize < at || here >= at + code.size()) continue;
      return here >= at + pushed_from && here != at + code.size() - 1 ? 8 : 0;
    }
  }
  return std::nullopt;
}

bool Trampolines::step(const GeneratedFrame& frame, bool calls_evaluator) {
  const bool is_x86_64 = architecture_ == Architecture::X86_64;
  const unsigned sp_number = is_x86_64 ? 7 : 31;
  const unsigned fp_number = is_x86_64 ? 6 : 29;
  Registers& registers = frame.registers;
  if (!registers.has(sp_number) || (frame.is_return && !calls_evaluator)) return false;
  // At its call every form has the same frame, so that needs no look at a process which may be gone.
  const std::optional<u64> pushed = frame.is_return ? 8 : pushed_at(registers.pc);
  if (!is_x86_64 && pushed == u64{0}) {
    constexpr unsigned kLinkRegister = 30;
    if (!registers.has(kLinkRegister)) return false;
    note(registers.pc, true);
    registers.pc = registers.values[kLinkRegister];
    return true;
  }
  const u64 sp = registers.values[sp_number];
  u64 return_address = 0;
  if (!pushed || !frame.stack.read(sp + *pushed, return_address)) return false;
  if (!is_known(registers.pc)) note(registers.pc, true);

  u64 saved_fp = 0;
  if (registers.has(fp_number) && registers.values[fp_number] == sp && frame.stack.read(sp, saved_fp)) {
    registers.set(fp_number, saved_fp);
  }
  registers.set(sp_number, sp + *pushed + 8);
  registers.pc = return_address;
  return true;
}

bool Trampolines::holds(u64 address) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto known = pages_.find(address >> kTrampolinePageBits); known != pages_.end()) return known->second;
  }
  const bool is_trampoline = pushed_at(address).has_value();
  note(address, is_trampoline);
  return is_trampoline;
}

bool Trampolines::is_known(u64 address) const {
  const std::shared_lock lock(mutex_);
  const auto known = pages_.find(address >> kTrampolinePageBits);
  return known != pages_.end() && known->second;
}

void Trampolines::note(u64 address, bool is_trampoline) {
  const std::unique_lock lock(mutex_);
  if (pages_.size() == kMostTrampolinePages) pages_.clear();
  pages_[address >> kTrampolinePageBits] = is_trampoline;
}

}  // namespace prof::python
