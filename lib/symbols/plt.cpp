#include "symbols/plt.h"

#include <algorithm>
#include <map>

#include "base/cursor.h"
#include "symbols/symbol_table.h"

namespace prof {
namespace {

// Positions are from the start of the section.
struct Decoded {
  u64 position = 0;
  u64 size = 0;
  u64 slot = 0;  // the address of its entry in the global offset table
};

std::optional<GElf_Rela> relocation_at(Elf_Data* table, u64 index) {
  GElf_Rela relocation;
  if (!table || index > INT32_MAX || !gelf_getrela(table, static_cast<int>(index), &relocation)) return std::nullopt;
  return relocation;
}

std::optional<Decoded> decode_x86_64(const ElfFile& file, Bytes code, u64 base, u64 position) {
  const std::string_view narrow = as_text(code).substr(position / 8 * 8, 8);
  const u64 size = narrow.starts_with("\xff\x25") && narrow.ends_with("\x66\x90") ? 8 : 16;
  const u64 start = position / size * size;
  Cursor in(code.subspan(start));
  const auto accept = [&](std::string_view opcode) {
    const bool present = as_text(code.subspan(start + in.offset())).starts_with(opcode);
    if (present) in.skip(opcode.size());
    return present;
  };
  accept("\xf3\x0f\x1e\xfa");                          // endbr64
  if (accept("\x41\xbb")) in.skip(4);                  // mov $index, %r11d
  if (accept("\xff\x25") || accept("\xf2\xff\x25")) {  // [bnd] jmp *slot(%rip)
    const i64 displacement = in.i32();
    return Decoded{start, size, base + start + in.offset() + displacement};
  }
  if (accept("h")) {  // 0x68, push $index: the lazy half of a stub in .plt.sec
    const auto relocation = relocation_at(file.data(file.section_named(".rela.plt")), in.u32());
    if (relocation) return Decoded{start, size, relocation->r_offset};
  }
  return std::nullopt;
}

// [bti c]; adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; [autia1716]; br x17; [nop]
std::optional<Decoded> decode_aarch64(Bytes code, u64 base, u64 position) {
  constexpr u32 kBti = 0xd503245f;
  constexpr u32 kBranch = 0xd61f0220;
  const auto word = [&](u64 at) { return at < code.size() ? Cursor(code.subspan(at)).u32() : 0; };
  for (u64 step = 0; step < 6; ++step) {
    const u64 at = position / 4 * 4 + 4 - step * 4;
    const u32 adrp = word(at);
    const u32 ldr = word(at + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) continue;
    const u64 start = word(at - 4) == kBti ? at - 4 : at;
    const u64 end = at + (word(at + 12) == kBranch ? 16 : 20);
    if (position < start || position >= end) continue;
    const u64 pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    const i64 distance = static_cast<i64>(pages << 43) >> 31;
    return Decoded{start, end - start, ((base + at) & ~u64{0xfff}) + distance + (ldr >> 10 & 0xfff) * 8};
  }
  return std::nullopt;
}

std::optional<Decoded> decode(const ElfFile& file, const ElfFile::Section& section, u64 address) {
  const Bytes code = file.bytes(&section);
  const u64 base = section.header.sh_addr;
  if (address - base >= code.size()) return std::nullopt;
  if (file.header().e_machine == EM_X86_64) return decode_x86_64(file, code, base, address - base);
  if (file.header().e_machine == EM_AARCH64) return decode_aarch64(code, base, address - base);
  return std::nullopt;
}

struct SlotTarget {
  std::string_view name;
  std::optional<u64> resolver;
};

void find_targets(const ElfFile& file, std::map<u64, SlotTarget>& slots) {
  const u64 indirect = file.header().e_machine == EM_X86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE;
  size_t missing = slots.size();
  // Backwards, since the short .rela.plt usually has them all and follows the long .rela.dyn.
  for (auto section = file.sections().rbegin(); section != file.sections().rend() && missing > 0; ++section) {
    if (section->header.sh_type != SHT_RELA || !(section->header.sh_flags & SHF_ALLOC)) continue;
    const SymbolTable symbols(file, file.linked(*section));
    Elf_Data* table = file.data(&*section);
    for (u64 i = 0; const auto relocation = relocation_at(table, i); ++i) {
      const auto slot = slots.find(relocation->r_offset);
      if (slot == slots.end() || missing == 0) continue;
      if (GELF_R_TYPE(relocation->r_info) == indirect) slot->second.resolver = relocation->r_addend;
      slot->second.name = symbols.name_at(GELF_R_SYM(relocation->r_info));
      --missing;
    }
  }
}

}  // namespace

std::vector<PltStub> find_plt_stubs(const ElfFile& file, std::span<const u64> addresses) {
  std::vector<PltStub> stubs;
  std::vector<std::pair<size_t, Decoded>> decoded;  // by index into `stubs`
  std::map<u64, SlotTarget> slots;
  for (const char* name : {".plt", ".plt.sec", ".plt.got", ".iplt"}) {
    const ElfFile::Section* section = file.section_named(name);
    for (size_t i = 0; section && i < addresses.size(); ++i) {
      if (addresses[i] - section->header.sh_addr >= section->header.sh_size) continue;
      if (const auto stub = decode(file, *section, addresses[i])) {
        decoded.emplace_back(stubs.size(), *stub);
        slots.try_emplace(stub->slot);
      }
      stubs.push_back({i, section->header.sh_addr, section->header.sh_size, name, {}});
    }
  }
  find_targets(file, slots);
  for (const auto& [index, place] : decoded) {
    const SlotTarget& target = slots[place.slot];
    if (target.name.empty() && !target.resolver) continue;
    PltStub& stub = stubs[index];
    stub.start += place.position;
    stub.size = place.size;
    stub.name = target.resolver ? fmt::format("*ABS*+{:#x}@plt", *target.resolver) : fmt::format("{}@plt", target.name);
    stub.resolver = target.resolver;
  }
  return stubs;
}

}  // namespace prof
