#include "symbols/unwind_ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <map>

#include "base/cursor.h"

namespace prof {
namespace {

struct FrameTable {
  Bytes bytes;
  u64 address = 0;
};

// `place` is the address of the value itself.
std::optional<u64> read_encoded(Cursor& in, u8 encoding, u64 place, bool wide) {
  u64 value = 0;
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
      value = wide ? in.u64() : in.u32();
      break;
    case DW_EH_PE_udata4:
      value = in.u32();
      break;
    case DW_EH_PE_sdata4:
      value = static_cast<i64>(in.i32());
      break;
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      value = in.u64();
      break;
    default:
      return std::nullopt;
  }
  const int relative_to = encoding & 0x70;
  if (in.overran() || (relative_to != 0 && relative_to != DW_EH_PE_pcrel)) return std::nullopt;
  return relative_to == DW_EH_PE_pcrel ? place + value : value;
}

FrameTable find_frame_table(const ElfFile& file) {
  if (const auto* section = file.section_named(".eh_frame")) return {file.bytes(section), section->header.sh_addr};
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    // A version, three encodings, and the table's address.
    Cursor in(file.loaded_bytes(segment.p_vaddr, 12));
    in.skip(1);
    const u8 encoding = in.u8();
    in.skip(2);
    const auto address = read_encoded(in, encoding, segment.p_vaddr + 4, file.is_wide());
    return address ? FrameTable{file.loaded_bytes(*address, ~u64{0}), *address} : FrameTable();
  }
  return {};
}

// How the entries that share this CIE write their addresses.
u8 address_encoding(const Dwarf_CIE& cie, bool wide) {
  const std::string_view letters = cie.augmentation;
  if (!letters.starts_with('z')) return letters.empty() ? DW_EH_PE_absptr : DW_EH_PE_omit;
  Cursor in(Bytes(cie.augmentation_data, cie.augmentation_data ? cie.augmentation_data_size : 0));
  for (const char letter : letters) {
    if (letter == 'R') return in.u8();
    if (letter == 'L') in.u8();
    if (letter == 'P' && !read_encoded(in, in.u8(), 0, wide)) return DW_EH_PE_omit;
  }
  return DW_EH_PE_absptr;
}

}  // namespace

void visit_unwind_ranges(const ElfFile& file, const std::function<bool(u64 start, u64 size)>& visit) {
  if (!file.is_native_order()) return;
  const FrameTable table = find_frame_table(file);
  Elf_Data data{.d_buf = const_cast<u8*>(table.bytes.data()), .d_size = table.bytes.size()};
  std::map<u64, u8> encodings;  // by the offset of a CIE, which comes before its users
  Dwarf_CFI_Entry entry;
  Dwarf_Off next = 0;
  for (Dwarf_Off offset = 0; dwarf_next_cfi(file.header().e_ident, &data, true, offset, &next, &entry) == 0;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[offset] = address_encoding(entry.cie, file.is_wide());
      continue;
    }
    const auto encoding = encodings.find(entry.fde.CIE_pointer);
    if (encoding == encodings.end() || entry.fde.start > entry.fde.end) continue;
    Cursor in(Bytes(entry.fde.start, entry.fde.end));
    const u64 place = table.address + (entry.fde.start - table.bytes.data());
    const auto start = read_encoded(in, encoding->second, place, file.is_wide());
    const auto size = read_encoded(in, encoding->second, 0, file.is_wide());
    if (start && size && *start != 0 && !visit(*start, *size)) return;
  }
}

void look_up_unwind_ranges(const ElfFile& file, std::span<const u64> addresses, Symbols& symbols) {
  std::multimap<u64, size_t> wanted;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (!symbols[i]) wanted.emplace(addresses[i], i);
  }
  if (wanted.empty()) return;
  visit_unwind_ranges(file, [&](u64 start, u64 size) {
    for (auto at = wanted.lower_bound(start); at != wanted.end() && at->first - start < size; at = wanted.erase(at)) {
      symbols[at->second] = Symbol{{}, start, size};
    }
    return !wanted.empty();
  });
}

}  // namespace prof
