// The unwinder, on damaged binaries. An input is an ELF file, and stacks are unwound from all over its code.
#include <bit>

#include "fuzz/unwinding.h"
#include "unwind/frame_analysis.h"
#include "unwind/registers.h"

namespace prof {
namespace {

constexpr u64 kCodeStart = 0x400000;
constexpr u64 kStackStart = 0x7000'0000;
constexpr u64 kPlaces = 64;

// Spread over the executable segment, or else the whole file.
std::vector<u64> addresses_in(const ElfFile& file, u64 size) {
  u64 offset = 0;
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
    offset = segment.p_offset;
    size = segment.p_filesz;
  }
  std::vector<u64> addresses;
  for (u64 place = 0; place < kPlaces; ++place) addresses.push_back(kCodeStart + offset + size * place / kPlaces);
  return addresses;
}

// Directly, since the unwinder asks only where there is no table.
void check_analysis(const ElfFile& file, std::span<const u64> addresses) {
  const CallingConvention& convention = convention_of(Architecture::X86_64);
  const FunctionStarts functions(file);
  FrameAnalysis analysis(file, functions, convention);
  for (size_t index = 0; index < addresses.size(); index += 3) {
    const auto address = file.address_of(addresses[index] - kCodeStart);
    const auto rule = address ? analysis.rule_at(*address, index % 2 != 0) : std::nullopt;
    if (rule && rule->layout.cfa_register >= convention.register_count) std::abort();
  }
}

// Every register but pc points into the stack.
std::vector<u64> registers_at(const CallingConvention& convention, u64 mask, u64 pc) {
  std::vector<u64> values;
  for (; mask != 0; mask &= mask - 1) {
    const u8 number = convention.sampled[std::countr_zero(mask)];
    values.push_back(number >= Registers::kCount ? pc : kStackStart + (number == convention.sp ? 0 : 16 * number));
  }
  return values;
}

}  // namespace

void fuzz_one(Bytes input) {
  const Fd fd = file_in_memory(input);
  const auto file = ElfFile::from_borrowed_descriptor(fd.get());
  if (!file) return;
  const Architecture architecture =
      file->header().e_machine == EM_AARCH64 ? Architecture::Aarch64 : Architecture::X86_64;
  ProcessModel model;
  model.apply(MapRecord{.pid = 1, .start = kCodeStart, .size = u64{1} << 24, .path = "/input"}, 0);
  UnwindTables tables(architecture, model.images(), {.binary = [&](const Image&) {
                        return std::optional(NamedElf{ElfFile::from_borrowed_descriptor(fd.get()).value()});
                      }});
  Unwinder unwinder(tables);

  // Frame records, whose return addresses are those places too.
  const std::vector<u64> addresses = addresses_in(*file, input.size());
  if (architecture == Architecture::X86_64) check_analysis(*file, addresses);
  std::vector<u64> stack;
  for (const u64 address : addresses) stack.insert(stack.end(), {kStackStart + 8 * stack.size() + 64, address});
  Attr attr{};
  attr.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user = registers_for_unwinding(architecture);
  for (const u64 pc : addresses) {
    const std::vector<u64> registers = registers_at(convention_of(architecture), attr.sample_regs_user, pc);
    Sample sample;
    sample.misc = PERF_RECORD_MISC_USER;
    sample.user_registers = {PERF_SAMPLE_REGS_ABI_64, Words(registers)};
    sample.user_stack = Words(stack).bytes();
    sample.user_stack_room = sample.user_stack.size();
    check_unwinding(unwinder, attr, sample, model.at(1, 1, 0));
  }
}

}  // namespace prof

extern "C" size_t LLVMFuzzerMutate(prof::u8* data, size_t size, size_t most);

// libdw's branches give no guidance, so most mutations are aimed at the tables, and move nothing else in the file.
extern "C" size_t LLVMFuzzerCustomMutator(prof::u8* data, size_t size, size_t most, unsigned seed) {
  constexpr std::string_view kAims[] = {".eh_frame", ".eh_frame", ".debug_frame", ".eh_frame_hdr", ".text"};
  const auto file = prof::ElfFile::from_memory({data, data + size});
  const auto* section = file && seed % 6 < std::size(kAims) ? file->section_named(kAims[seed % 6]) : nullptr;
  if (section == nullptr || section->header.sh_offset >= size || section->header.sh_size == 0) {
    return LLVMFuzzerMutate(data, size, most);
  }
  const size_t length = std::min<size_t>(section->header.sh_size, size - section->header.sh_offset);
  const size_t start = seed / 6 % length;
  const size_t window = std::min<size_t>(length - start, 32);
  LLVMFuzzerMutate(data + section->header.sh_offset + start, window, window);
  return size;
}
