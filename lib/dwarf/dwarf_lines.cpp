#include "dwarf/dwarf_lines.h"

#include <dwarf.h>

#include "base/cursor.h"

namespace prof {
namespace {

u64 read_signed_varint(Cursor& in) {
  const size_t start = in.offset();
  const u64 value = in.varint();
  const size_t bits = 7 * (in.offset() - start);
  return bits > 0 && bits < 64 && (value >> (bits - 1)) != 0 ? value | ~u64{0} << bits : value;
}

// Gives each wanted address the last row at or before it, in the first sequence that covers it.
class RowMatcher {
 public:
  RowMatcher(std::span<const u64> wanted, CodeBounds code) : lines(wanted.size()), wanted_(wanted), code_(code) {}

  void add(u64 address, SourceLine row) {
    if (!in_sequence_) {
      in_sequence_ = true;
      const auto first =
          code_.holds(address) ? std::lower_bound(wanted_.begin(), wanted_.end(), address) : wanted_.end();
      next_ = first - wanted_.begin();
    }
    for (; next_ < wanted_.size() && wanted_[next_] < address; ++next_, ++matches) {
      if (lines[next_].line == 0) lines[next_] = previous_;
    }
    previous_ = row;
  }
  void end_sequence(u64 address) {
    add(address, {});
    in_sequence_ = false;
  }

  std::vector<SourceLine> lines;
  u64 matches = 0;

 private:
  std::span<const u64> wanted_;
  CodeBounds code_;
  bool in_sequence_ = false;
  size_t next_ = 0;
  SourceLine previous_;
};

}  // namespace

LineTable::LineTable(DwarfFile& file, Dwarf_Die root) : directory_(file.text(root, DW_AT_comp_dir)) {
  const std::span<u8> table = file.line_table(root);
  Cursor in(table);
  const u8 offset_size = read_table_length(in).offset_size;
  const u16 version = in.u16();
  if (version >= 5) in.skip(2);  // the sizes of an address and a segment selector
  Cursor header(in.bytes(read_sized(in, offset_size)));
  instruction_size_ = header.u8();
  header.skip(version >= 4 ? 2 : 1);  // operations in an instruction, and whether rows start as statements
  line_base_ = (header.u8() ^ 0x80) - 0x80;
  line_range_ = header.u8();
  first_special_ = header.u8();
  operand_counts_ = header.bytes(first_special_ - u64{1});
  if (header.overran() || version < 2 || version > 5 || line_range_ == 0) return;
  read_file_names(root, table.first(in.offset()), offset_size);
  program_ = in.rest();
}

// libdw has no call for the names alone, so while it reads them the table is made to end at its header.
void LineTable::read_file_names(Dwarf_Die root, std::span<u8> table, u8 offset_size) {
  const auto read_with_length = [&](u8* field, auto length) {
    const auto real = load<decltype(length)>(field);
    store(field, length);
    if (dwarf_getsrcfiles(&root, &files_, nullptr) != 0) files_ = nullptr;
    store(field, real);
  };
  if (offset_size == 8) {
    read_with_length(&table[4], u64{table.size() - 12});
  } else {
    read_with_length(table.data(), static_cast<u32>(table.size() - 4));
  }
}

std::string LineTable::path_of(u32 file) const {
  const char* name = files_ ? dwarf_filesrc(files_, file, nullptr, nullptr) : nullptr;
  if (!name || name == std::string_view("???")) return {};  // libdw's file 0, before version 5
  const std::string_view path(name, ::strnlen(name, PATH_MAX));
  return path.starts_with('/') || !directory_.starts_with('/') ? std::string(path)
                                                               : fmt::format("{}/{}", directory_, path);
}

std::vector<SourceLine> LineTable::look_up(std::span<const u64> addresses, CodeBounds code) const {
  constexpr SourceLine kFirstRow{1, 1};
  // Sequences overlap where the linker has merged identical functions, but not without end.
  const u64 most_matches = 4096 * addresses.size();
  RowMatcher matcher(addresses, code);
  u64 address = 0;
  SourceLine row = kFirstRow;
  for (Cursor in(program_); in.remaining() > 0 && matcher.matches <= most_matches;) {
    const u8 opcode = in.u8();
    if (opcode >= first_special_) {
      const u32 step = opcode - first_special_;
      address += step / line_range_ * instruction_size_;
      row.line += line_base_ + step % line_range_;
      matcher.add(address, row);
      continue;
    }
    switch (opcode) {
      case 0: {
        Cursor extended(in.bytes(in.varint()));
        const u8 kind = extended.u8();
        if (kind == DW_LNE_set_address) address = read_sized(extended, extended.remaining());
        if (kind != DW_LNE_end_sequence) break;
        matcher.end_sequence(std::exchange(address, 0));
        row = kFirstRow;
        break;
      }
      case DW_LNS_copy:
        matcher.add(address, row);
        break;
      case DW_LNS_advance_pc:
        address += in.varint() * instruction_size_;
        break;
      case DW_LNS_advance_line:
        row.line += static_cast<u32>(read_signed_varint(in));
        break;
      case DW_LNS_set_file:
        row.file = static_cast<u32>(in.varint());
        break;
      case DW_LNS_const_add_pc:
        address += (255 - first_special_) / line_range_ * instruction_size_;
        break;
      case DW_LNS_fixed_advance_pc:
        address += in.u16();
        break;
      default:
        for (u8 operand = 0; operand < operand_counts_[opcode - 1]; ++operand) in.varint();
    }
  }
  return std::move(matcher.lines);
}

}  // namespace prof
