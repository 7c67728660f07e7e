#include "unwind/code_flow.h"

#include <algorithm>
#include <deque>

namespace prof {
namespace {

bool is_final_import(std::string_view name) {
  constexpr std::string_view kNames[] = {"abort",
                                         "exit",
                                         "_exit",
                                         "_Exit",
                                         "quick_exit",
                                         "pthread_exit",
                                         "thrd_exit",
                                         "err",
                                         "errx",
                                         "verr",
                                         "verrx",
                                         "longjmp",
                                         "_longjmp",
                                         "siglongjmp",
                                         "__longjmp_chk",
                                         "__assert_fail",
                                         "__stack_chk_fail",
                                         "__chk_fail",
                                         "__cxa_throw",
                                         "__cxa_rethrow",
                                         "__cxa_bad_cast",
                                         "__cxa_bad_typeid",
                                         "__cxa_throw_bad_array_new_length",
                                         "_Unwind_Resume",
                                         "_ZSt9terminatev"};
  return std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames) ||
         (name.starts_with("_ZSt") && name.substr(0, 16).find("__throw_") != std::string_view::npos);
}

absl::flat_hash_set<u64> find_final_imports(const ElfFile& file) {
  absl::flat_hash_set<u64> slots;
  const ElfFile::Section* section = file.section_of_type(SHT_DYNSYM);
  Elf_Data* symbols = file.data(section);
  if (symbols == nullptr) return slots;
  const StringTable names(file.bytes(file.linked(*section)));
  for (const char* name : {".rela.plt", ".rela.dyn"}) {
    Elf_Data* table = file.data(file.section_named(name));
    GElf_Rela relocation;
    for (int index = 0; table != nullptr && gelf_getrela(table, index, &relocation) != nullptr; ++index) {
      GElf_Sym symbol;
      const auto number = static_cast<int>(GELF_R_SYM(relocation.r_info));
      if (number > 0 && gelf_getsym(symbols, number, &symbol) != nullptr && is_final_import(names.at(symbol.st_name))) {
        slots.insert(relocation.r_offset);
      }
    }
  }
  return slots;
}

}  // namespace

const GElf_Phdr* CodeFlow::segment_of(u64 address) const {
  for (const GElf_Phdr& segment : file_.segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && address - segment.p_vaddr < segment.p_filesz) {
      return &segment;
    }
  }
  return nullptr;
}

InstructionStep CodeFlow::step_at(u64 address) {
  constexpr u64 kPageSize = 4096;
  constexpr u64 kOverlap = 16;
  constexpr size_t kMostPages = 1024;
  const GElf_Phdr* segment = segment_of(address);
  if (segment == nullptr) return {};
  const u64 first = (address - segment->p_vaddr) / kPageSize * kPageSize;
  if (pages_.size() == kMostPages) pages_.clear();
  const auto [page, added] = pages_.try_emplace(segment->p_vaddr + first);
  if (added) {
    Buffer bytes(std::min(kPageSize + kOverlap, segment->p_filesz - first));
    if (file_.read(segment->p_offset + first, bytes)) page->second = as_text(bytes);
  }
  const std::string_view code = page->second;
  return (is_aarch64() ? aarch64_step : x86_64_step)(code.substr(std::min<size_t>(address - page->first, code.size())),
                                                     address);
}

InstructionStep CodeFlow::call_before(u64 address) {
  using Flow = InstructionStep::Flow;
  if (is_aarch64()) return step_at(address - 4);
  for (const u8 size : {u8{5}, u8{6}}) {
    const InstructionStep step = step_at(address - size);
    const bool is_call = step.flow == Flow::Call || step.flow == Flow::IndirectCall;
    if (is_call && step.size == size && step.target != 0) return step;
  }
  return {.flow = Flow::IndirectCall};
}

std::optional<u64> CodeFlow::entry_of(u64 address) const {
  const FunctionStarts::Function* function = functions_.find(address);
  if (function == nullptr || function->name.find(".cold") != std::string_view::npos) return std::nullopt;
  return function->start;
}

// Decoding that starts within an instruction falls into step after a few more.
std::vector<u64> CodeFlow::breaks_before(u64 address) {
  using Flow = InstructionStep::Flow;
  constexpr u64 kReach = 8192;
  constexpr u64 kUntilInStep = 64;
  if (is_aarch64()) address -= address % 4;
  const GElf_Phdr* segment = segment_of(address);
  if (segment == nullptr) return {};
  const u64 reach = std::min(address - segment->p_vaddr, kReach);
  std::vector<u64> breaks;
  bool is_break = true;
  for (u64 done = 0; done <= reach;) {
    const u64 at = address - reach + done;
    const InstructionStep step = step_at(at);
    if (step.flow != Flow::Padding) {
      if (is_break && (reach < kReach || done >= kUntilInStep)) breaks.push_back(at);
      is_break = step.flow != Flow::Next && step.flow != Flow::Branch;
    }
    done += std::max<u64>(step.size, 1);
  }
  std::reverse(breaks.begin(), breaks.end());
  return breaks;
}

CodeFlow::Returns CodeFlow::call_returns(u64 address, const InstructionStep& call, u8 depth) {
  const u64 next = address + call.size;
  if (functions_.find(next - 1) != functions_.find(next)) return Returns::Never;
  if (call.flow == InstructionStep::Flow::IndirectCall) return import_returns(call.target);
  const Returns returns = function_returns(call.target, depth);
  // The compiler may know that this one call does not return, as with error(1, ...).
  const bool may_end_function = next % 16 == 0 || step_at(next).flow == InstructionStep::Flow::Padding;
  return returns == Returns::Surely && may_end_function ? Returns::Perhaps : returns;
}

CodeFlow::Returns CodeFlow::import_returns(u64 slot) {
  if (!final_imports_) final_imports_ = find_final_imports(file_);
  return final_imports_->contains(slot) ? Returns::Never : Returns::Perhaps;
}

// The depth is part of the key, so that an answer does not depend on what was asked before.
CodeFlow::Returns CodeFlow::function_returns(u64 entry, u8 depth) {
  constexpr u8 kDeepest = 3;
  constexpr size_t kMostRemembered = 100'000;
  if (depth == kDeepest) return Returns::Perhaps;
  if (const auto known = returns_.find({entry, depth}); known != returns_.end()) return known->second;
  const Returns returns = search_for_return(entry, depth);
  if (returns_.size() == kMostRemembered) returns_.clear();
  return returns_[{entry, depth}] = returns;
}

CodeFlow::Returns CodeFlow::search_for_return(u64 entry, u8 depth) {
  using Flow = InstructionStep::Flow;
  constexpr size_t kMostSteps = 400;
  const size_t most_calls = depth == 0 ? 40 : 8;
  struct Lead {
    u64 address;
    Returns at_best;
    bool is_call = false;  // put off until the paths without one have been tried
  };
  std::deque<Lead> leads{{entry, Returns::Surely}};
  absl::flat_hash_set<u64> seen;
  Returns best = Returns::Never;
  bool is_leaf = true;
  for (size_t calls = 0; !leads.empty() && (best != Returns::Surely || is_leaf);) {
    const Lead lead = leads.front();
    leads.pop_front();
    if (seen.size() == kMostSteps || calls == most_calls) return std::max(best, Returns::Perhaps);
    if (!lead.is_call && !seen.insert(lead.address).second) continue;
    const InstructionStep step = step_at(lead.address);
    const u64 next = lead.address + step.size;
    if (lead.is_call) {
      ++calls;
      const Returns returns = std::min(lead.at_best, call_returns(lead.address, step, static_cast<u8>(depth + 1)));
      if (returns > best) leads.push_front({next, returns});
    } else if (step.flow == Flow::Call || step.flow == Flow::IndirectCall) {
      is_leaf = false;
      leads.push_back({lead.address, lead.at_best, true});
    } else if (step.flow == Flow::Return) {
      best = std::max(best, lead.at_best);
    } else if (step.flow == Flow::IndirectJump || step.size == 0) {
      is_leaf = false;
      best = std::max(best, import_returns(step.target));
    } else if (step.flow != Flow::Stop) {
      if (step.flow != Flow::Jump) leads.push_front({next, lead.at_best});
      if (step.flow == Flow::Jump || step.flow == Flow::Branch) leads.push_front({step.target, lead.at_best});
    }
  }
  return is_leaf && best == Returns::Surely ? Returns::Always : best;
}

}  // namespace prof
