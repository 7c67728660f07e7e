#include "annotate/branch_targets.h"

#include <algorithm>
#include <map>

#include "symbols/demangle.h"
#include "symbols/symbol_table.h"

namespace prof {
namespace {

// Without parameters, but with what tells a stub or a cold part from the function itself.
std::string target_label(std::string_view symbol, u64 distance) {
  const size_t suffix = symbol.ends_with("@plt") ? symbol.size() - 4 : std::min(symbol.find(".cold"), symbol.size());
  const std::string name = demangle(symbol.substr(0, suffix), Parameters::Omit).append(symbol.substr(suffix));
  return distance == 0 ? name : fmt::format("{}+{:#x}", name, distance);
}

struct SlotContent {
  std::string_view symbol;
  std::optional<u64> address;
};

// What the loader puts in each of `slots`. Only the GOT counts, as a program may change any other pointer.
std::map<u64, SlotContent> read_got_slots(const ElfFile& file, std::span<const Disassembly::Slot> slots) {
  std::map<u64, SlotContent> contents;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.name != ".got" && section.name != ".got.plt") continue;
    for (const Disassembly::Slot& slot : slots) {
      if (slot.address - section.header.sh_addr < section.header.sh_size) contents.try_emplace(slot.address);
    }
  }
  if (contents.empty() || !file.is_wide() || !file.is_native_order()) return {};
  const SymbolTable symbols = SymbolTable::dynamic(file);
  for (const ElfFile::Section& section : file.sections()) {
    if (section.header.sh_type != SHT_RELA || (section.header.sh_flags & SHF_ALLOC) == 0) continue;
    for (Bytes rest = file.bytes(&section); rest.size() >= sizeof(Elf64_Rela);
         rest = rest.subspan(sizeof(Elf64_Rela))) {
      const auto relocation = load<Elf64_Rela>(rest.data());
      const auto content = contents.find(relocation.r_offset);
      if (content == contents.end()) continue;
      if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE) content->second.address = relocation.r_addend;
      if (ELF64_R_SYM(relocation.r_info) != 0) content->second.symbol = symbols.name_at(ELF64_R_SYM(relocation.r_info));
    }
  }
  return contents;
}

}  // namespace

void name_branch_targets(Disassembly& code, std::string_view symbol, const FoundCode& found, const Image& image,
                         const Symbolizer& names) {
  std::vector<Annotation::Instruction>& instructions = code.instructions;
  const u64 start = instructions.front().address;
  const u64 size = instructions.back().address + instructions.back().bytes.size() - start;
  const std::string own_name = target_label(symbol, 0);

  // A module's calls into the kernel are named as the kernel's own addresses.
  const Image kernel{.kind = Image::Kind::Kernel};
  const bool by_address = found.running && image.kind == Image::Kind::Module;
  const u64 bias = by_address ? 0 : found.bias;
  std::map<u64, std::vector<std::string*>> wanted;  // by offset
  const auto want = [&](u64 address, Annotation::Instruction& from) {
    if (image.in_kernel() || found.elf.file.address_of(address - bias) == address) {
      wanted[address - bias].push_back(&from.target_name);
    }
  };
  for (Annotation::Instruction& instruction : instructions) {
    if (!instruction.target) continue;
    const u64 distance = *instruction.target - start;
    if (distance >= size) {
      want(*instruction.target, instruction);
      continue;
    }
    instruction.target_name = distance == 0 ? own_name : fmt::format("{}+{:#x}", own_name, distance);
    const auto to = std::ranges::lower_bound(instructions, *instruction.target, {}, &Annotation::Instruction::address);
    if (to != instructions.end() && to->address == *instruction.target) to->is_target = true;
  }
  const std::map<u64, SlotContent> contents = read_got_slots(found.elf.file, code.slots);
  for (const Disassembly::Slot& slot : code.slots) {
    const auto content = contents.find(slot.address);
    if (content == contents.end()) continue;
    instructions[slot.instruction].target_name = target_label(content->second.symbol, 0);
    if (content->second.address) want(*content->second.address, instructions[slot.instruction]);
  }

  std::vector<u64> offsets;
  offsets.reserve(wanted.size());
  for (const auto& [offset, labels] : wanted) offsets.push_back(offset);
  const ImageNames named = names.name(by_address ? kernel : image, offsets);
  for (size_t index = 0; index < offsets.size(); ++index) {
    if (named.frames_of(index).empty()) continue;
    const ImageNames::Function& function = named.functions[named.frames_of(index).back().function];
    const std::string label = target_label(function.name, offsets[index] - function.start);
    for (std::string* name : wanted[offsets[index]]) *name = label;
  }
}

}  // namespace prof
