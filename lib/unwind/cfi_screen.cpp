#include "unwind/cfi_screen.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <array>
#include <optional>

#include "base/cursor.h"

namespace prof {
namespace {

// What is needed to find the instructions of a CIE's FDEs.
struct EntryForm {
  u64 cie_offset = 0;
  u8 address_size = 8;
  bool has_sized_data = false;
};

// 0 for an encoding whose size varies.
u8 pointer_size(u8 encoding, u8 word_size) {
  constexpr u8 kSizes[16] = {0, 0, 2, 4, 8, 0, 0, 0, 0, 0, 2, 4, 8};
  if ((encoding & 0x70) >= DW_EH_PE_aligned) return 0;
  return (encoding & 0xf) == DW_EH_PE_absptr ? word_size : kSizes[encoding & 0xf];
}

// Column, Number, Block, Address, or a digit for that many bytes.
std::string_view operands_of(u8 opcode) {
  switch (opcode < DW_CFA_advance_loc ? opcode : opcode & 0xc0) {
    case DW_CFA_set_loc:
      return "A";
    case DW_CFA_advance_loc1:
      return "1";
    case DW_CFA_advance_loc2:
      return "2";
    case DW_CFA_advance_loc4:
      return "4";
    case DW_CFA_MIPS_advance_loc8:
      return "8";
    case DW_CFA_restore_extended:
    case DW_CFA_undefined:
    case DW_CFA_same_value:
      return "C";
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_GNU_negative_offset_extended:
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
      return "CN";
    case DW_CFA_offset:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
    case DW_CFA_GNU_args_size:
      return "N";
    case DW_CFA_def_cfa_expression:
      return "B";
    case DW_CFA_expression:
    case DW_CFA_val_expression:
      return "CB";
    default:
      return "";
  }
}

bool is_within_limits(Cursor in, const EntryForm& form) {
  if (in.remaining() > kLongestCfiProgram) return false;
  size_t remembered = 0;
  while (in.remaining() > 0) {
    const u8 opcode = in.u8();
    if (opcode == DW_CFA_remember_state && ++remembered > kMostRememberedRows) return false;
    if (opcode == DW_CFA_restore_state && remembered > 0) --remembered;
    for (const char operand : operands_of(opcode)) {
      if (operand == 'C') {
        if (in.varint() >= kMostCfiColumns) return false;
      } else if (operand == 'N') {
        in.varint();
      } else {
        in.skip(operand == 'B' ? in.varint() : operand == 'A' ? form.address_size : operand - '0');
      }
    }
  }
  return !in.overran();
}

std::optional<EntryForm> screen_cie(const Dwarf_CIE& cie, u64 offset, u8 word_size) {
  const std::string_view letters = cie.augmentation;
  EntryForm form{.cie_offset = offset, .address_size = word_size, .has_sized_data = letters.starts_with('z')};
  Cursor in({cie.augmentation_data, form.has_sized_data ? cie.augmentation_data_size : 0});
  for (const char letter : letters.substr(form.has_sized_data)) {
    if (letter == 'S' || letter == 'B' || letter == 'G') continue;
    if (letter != 'L' && letter != 'P' && letter != 'R') return std::nullopt;
    const u8 size = pointer_size(in.u8(), word_size);
    if (size == 0 && letter != 'L') return std::nullopt;
    if (letter == 'P') in.skip(size);
    if (letter == 'R') form.address_size = size;
  }
  if (in.overran() || cie.initial_instructions > cie.initial_instructions_end) return std::nullopt;
  if (!is_within_limits(Cursor({cie.initial_instructions, cie.initial_instructions_end}), form)) return std::nullopt;
  return form;
}

bool screen_fde(const Dwarf_FDE& fde, const std::vector<EntryForm>& forms) {
  const auto form = std::partition_point(forms.begin(), forms.end(),
                                         [&](const EntryForm& each) { return each.cie_offset < fde.CIE_pointer; });
  if (form == forms.end() || form->cie_offset != fde.CIE_pointer) return false;
  Cursor in({fde.start, fde.end});
  in.skip(2 * form->address_size);
  if (form->has_sized_data) in.skip(in.varint());
  return is_within_limits(in, *form);
}

// Visits what libdw's own search would, which passes over an entry that is malformed.
template <typename Visit>
void for_each_cfi_entry(const u8* elf_ident, std::span<u8> table, bool is_eh_frame, Visit visit) {
  Elf_Data data{.d_buf = table.data(), .d_size = table.size()};
  for (Dwarf_Off offset = 0, next = 0;; offset = next) {
    Dwarf_CFI_Entry entry;
    const int status = dwarf_next_cfi(elf_ident, &data, is_eh_frame, offset, &next, &entry);
    if (status > 0 || next <= offset) return;
    if (status == 0) visit(entry, offset);
  }
}

// BOLT puts the original table after its own, which keeps its terminator, and libdw would stop there. As padding of the
// entry before them, those zeros do nothing.
void join_concatenated_tables(std::span<u8> table) {
  constexpr size_t kMostPadding = 64;
  const auto word_at = [&](size_t offset) { return load<u32>(table.data() + offset); };
  for (size_t start = 0; start + 4 <= table.size() && word_at(start) != 0; start += size_t{4} + word_at(start)) {
    const size_t end = start + 4 + word_at(start);
    size_t next = end;
    while (next + 12 <= table.size() && next - end < kMostPadding && word_at(next) == 0) next += 4;
    const bool is_cie = next + 12 <= table.size() && word_at(next) != 0 && word_at(next + 4) == 0 &&
                        (table[next + 8] == 1 || table[next + 8] == 3) && table[next + 9] == 'z';
    if (next != end && is_cie) store(table.data() + start, static_cast<u32>(next - start - 4));
  }
}

bool leads_only_to(const FrameSection& index, u64 table_address, const std::vector<bool>& is_fde) {
  constexpr std::array<u8, 4> kUsualStart = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                             DW_EH_PE_datarel | DW_EH_PE_sdata4};
  Cursor in(index.bytes);
  if (in.read<std::array<u8, 4>>() != kUsualStart) return false;
  in.skip(4);  // the table's address
  for (u32 left = in.u32(); left > 0 && !in.overran(); --left) {
    in.skip(4);  // the function's
    const u64 offset = index.address + in.i32() - table_address;
    if (offset >= is_fde.size() || !is_fde[offset]) return false;
  }
  return !in.overran();
}

}  // namespace

bool screen_frame_table(const u8* elf_ident, const FrameSection& table, bool is_eh_frame, const FrameSection& index) {
  const u8 word_size = elf_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
  std::vector<EntryForm> forms;
  if (is_eh_frame) join_concatenated_tables(table.bytes);
  for_each_cfi_entry(elf_ident, table.bytes, is_eh_frame, [&](const Dwarf_CFI_Entry& entry, u64 offset) {
    if (!dwarf_cfi_cie_p(&entry)) return;
    if (const auto form = screen_cie(entry.cie, offset, word_size)) forms.push_back(*form);
  });
  std::vector<bool> is_fde(table.bytes.size());
  for_each_cfi_entry(elf_ident, table.bytes, is_eh_frame, [&](const Dwarf_CFI_Entry& entry, u64 offset) {
    if (dwarf_cfi_cie_p(&entry) || entry.fde.start > entry.fde.end) return;
    is_fde[offset] = true;
    if (screen_fde(entry.fde, forms)) return;
    std::fill_n(table.bytes.begin() + (entry.fde.start - table.bytes.data()), entry.fde.end - entry.fde.start, 0);
  });
  return leads_only_to(index, table.address, is_fde);
}

}  // namespace prof
