#include "runtimes/python/interpreter_code.h"

#include <map>

#include "base/cursor.h"

namespace prof::python {
namespace {

constexpr u64 kLargestInterpreter = 64 << 20;

// Where each function, and each cold part of one, starts. In order, from the index in .eh_frame_hdr.
std::vector<u64> indexed_function_starts(const ElfFile& file) {
  constexpr u32 kUsualEncodings = 0x3b031b01;
  std::vector<u64> starts;
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    Cursor in(file.loaded_bytes(segment.p_vaddr, std::min(segment.p_filesz, kLargestInterpreter)));
    if (in.u32() != kUsualEncodings) continue;
    in.skip(8);
    for (; in.remaining() >= 8; in.skip(4)) starts.push_back(segment.p_vaddr + in.i32());
  }
  std::ranges::sort(starts);
  return starts;
}

// The evaluator branches to its cold parts hundreds of times. Bytes that only look like a branch lead anywhere.
void add_cold_parts(const ElfFile& file, CodeRange hot, InterpreterCode& code) {
  constexpr int kLeastBranches = 8;
  const Bytes bytes = file.loaded_bytes(hot.start, std::min(hot.size, kLargestInterpreter));
  const std::vector<u64> starts = indexed_function_starts(file);
  std::map<size_t, int> branches;  // by the index of the start that follows the target
  for (size_t at = 0; at + 6 <= bytes.size(); ++at) {
    if (bytes[at] != 0x0f || (bytes[at + 1] & 0xf0) != 0x80) continue;
    const u64 target = hot.start + at + 6 + load<i32>(&bytes[at + 2]);
    const auto next = static_cast<size_t>(std::ranges::upper_bound(starts, target) - starts.begin());
    if (!hot.holds(target) && next != 0 && next != starts.size()) ++branches[next];
  }
  for (const auto& [next, count] : branches) {
    if (count >= kLeastBranches) code.evaluator.push_back({starts[next - 1], starts[next] - starts[next - 1]});
  }
}

// The slots that the loader fills with the functions that wait for a condition variable.
std::vector<u64> condition_wait_slots(const ElfFile& file) {
  std::vector<u64> slots;
  for (const ElfFile::Section& section : file.sections()) {
    const ElfFile::Section* table = section.header.sh_type == SHT_RELA ? file.linked(section) : nullptr;
    if (table == nullptr || table->header.sh_type != SHT_DYNSYM) continue;
    const Bytes symbols = file.bytes(table);
    const StringTable names(file.bytes(file.linked(*table)));
    for (Cursor in(file.bytes(&section)); in.remaining() >= sizeof(Elf64_Rela);) {
      const auto relocation = in.read<Elf64_Rela>();
      const u64 index = ELF64_R_SYM(relocation.r_info);
      if (index == 0 || index >= symbols.size() / sizeof(Elf64_Sym)) continue;
      const std::string_view name = names.at(load<Elf64_Sym>(&symbols[index * sizeof(Elf64_Sym)]).st_name);
      if (name == "pthread_cond_timedwait" || name == "pthread_cond_wait") slots.push_back(relocation.r_offset);
    }
  }
  return slots;
}

// Calls visit(address after it, target) for whatever looks like an instruction with this opcode and a displacement.
template <typename Visit>
void for_each_x86_64(Bytes bytes, u64 start, std::string_view opcode, Visit visit) {
  const std::string_view text = as_text(bytes);
  const size_t size = opcode.size() + 4;
  for (size_t at = text.find(opcode); at != std::string_view::npos && at + size <= text.size();
       at = text.find(opcode, at + 1)) {
    visit(start + at + size, start + at + size + load<i32>(&bytes[at + opcode.size()]));
  }
}

bool has_address(const std::vector<u64>& all, u64 address) { return std::ranges::find(all, address) != all.end(); }

void add_calls_x86_64(Bytes bytes, u64 start, const std::vector<u64>& slots, std::vector<u64>& returns) {
  std::vector<u64> stubs;
  for_each_x86_64(bytes, start, "\xff\x25", [&](u64 after, u64 slot) {
    // It may begin with endbr64, and with a bnd prefix.
    if (has_address(slots, slot)) stubs.insert(stubs.end(), {after - 6, after - 7, after - 10, after - 11});
  });
  for_each_x86_64(bytes, start, "\xff\x15", [&](u64 after, u64 slot) {
    if (has_address(slots, slot)) returns.push_back(after);
  });
  if (stubs.empty()) return;
  for_each_x86_64(bytes, start, "\xe8", [&](u64 after, u64 target) {
    if (has_address(stubs, target)) returns.push_back(after);
  });
}

void add_calls_aarch64(Bytes bytes, u64 start, const std::vector<u64>& slots, std::vector<u64>& returns) {
  const auto extended = [](u64 value, int bits) { return static_cast<i64>(value << (64 - bits)) >> (64 - bits); };
  std::vector<u64> stubs;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 4) {
    const auto adrp_x16 = load<u32>(&bytes[at]);
    const auto ldr_x17 = load<u32>(&bytes[at + 4]);
    if ((adrp_x16 & 0x9f00001f) != 0x90000010 || (ldr_x17 & 0xffc003ff) != 0xf9400211) continue;
    const i64 pages = extended((adrp_x16 >> 5 & 0x7ffff) << 2 | (adrp_x16 >> 29 & 3), 21);
    const u64 slot = ((start + at) & ~u64{0xfff}) + pages * 4096 + u64{ldr_x17 >> 10 & 0xfff} * 8;
    if (has_address(slots, slot)) stubs.insert(stubs.end(), {start + at, start + at - 4});  // with bti before it
  }
  for (size_t at = 0; at + 4 <= bytes.size(); at += 4) {
    const auto bl = load<u32>(&bytes[at]);
    if (bl >> 26 == 0x25 && has_address(stubs, start + at + extended(bl, 26) * 4)) returns.push_back(start + at + 4);
  }
}

}  // namespace

InterpreterCode read_interpreter_code(const ElfFile& file, ExportedSymbols::Symbol evaluator) {
  InterpreterCode code;
  const bool is_x86_64 = file.header().e_machine == EM_X86_64;
  code.evaluator.push_back({evaluator.address, evaluator.size});
  if (is_x86_64) add_cold_parts(file, code.evaluator[0], code);

  // On Linux, CPython's locks are semaphores. Only the GIL has condition variables.
  const std::vector<u64> slots = condition_wait_slots(file);
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
    code.segments.push_back({segment.p_vaddr, segment.p_memsz});
    Buffer bytes(std::min(segment.p_filesz, kLargestInterpreter));
    if (!file.read(segment.p_offset, bytes)) continue;
    (is_x86_64 ? add_calls_x86_64 : add_calls_aarch64)(bytes, segment.p_vaddr, slots, code.gil_waits);
  }
  std::ranges::sort(code.gil_waits);
  return code;
}

}  // namespace prof::python
