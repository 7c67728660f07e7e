#include "dwarf/split_units.h"

#include <dwarf.h>

namespace prof {

TableLength read_table_length(Cursor& in) {
  const u32 length = in.u32();
  return length == DWARF3_LENGTH_64_BIT ? TableLength{in.u64(), 8} : TableLength{length, 4};
}

u64 read_sized(Cursor& in, u64 size) { return size == 8 ? in.u64() : in.u32(); }

std::map<u64, Contribution> read_package_index(Bytes index) {
  constexpr u64 kMostColumns = 16;
  enum Column : u8 { Info = 1, Abbreviations = 3, StringOffsets = 6, RangeLists = 8 };
  Cursor in(index);
  const u32 version = in.u32();
  const u64 columns = in.u32();
  const u64 units = in.u32();
  const u64 slots = in.u32();
  if ((version != 2 && version != 5) || columns > kMostColumns) return {};
  Cursor ids(in.bytes(8 * slots));
  Cursor rows(in.bytes(4 * slots));
  const Bytes kinds = in.bytes(4 * columns);
  const Bytes offsets = in.bytes(4 * columns * units);
  if (in.overran()) return {};

  std::map<u64, Contribution> found;
  for (u64 slot = 0; slot < slots; ++slot) {
    Contribution unit{.id = ids.u64()};
    const u64 row = rows.u32();
    if (row == 0) continue;
    if (row > units) return {};
    Cursor values(offsets.subspan(4 * columns * (row - 1)));
    u64 start = 0;
    for (Cursor heads(kinds); heads.remaining() > 0;) {
      const u32 kind = heads.u32();
      const u32 value = values.u32();
      if (kind == Info) start = value;
      if (kind == Abbreviations) unit.abbreviations = value;
      if (kind == StringOffsets) unit.string_offsets = value;
      if (kind == RangeLists && version == 5) unit.range_lists = value;
    }
    found[start] = unit;
  }
  return found;
}

u64 SplitAddresses::address(u64 index) const {
  if (index >= addresses.size()) return 0;
  Cursor in(addresses);
  in.skip(index * address_size);
  return read_sized(in, address_size);
}

void SplitAddresses::visit_ranges(u64 offset, const RangeVisitor& visit) const {
  const u64 new_base_mark = address_size == 8 ? ~u64{0} : ~u32{0};
  Cursor in(ranges);
  in.skip(offset);
  for (u64 from = base;;) {
    const u64 start = read_sized(in, address_size);
    const u64 end = read_sized(in, address_size);
    if (in.overran() || (start == 0 && end == 0)) return;
    if (start == new_base_mark) from = end;
    // An empty range lets the visitor count the step.
    if (!(start == new_base_mark ? visit(0, 0) : visit(from + start, from + end))) return;
  }
}

void SplitAddresses::visit_range_list(u64 offset, const RangeVisitor& visit) const {
  Cursor in(range_lists);
  in.skip(offset);
  for (u64 from = base;;) {
    u64 start = 0;
    u64 end = 0;
    switch (in.u8()) {
      case DW_RLE_base_addressx:
        from = address(in.varint());
        break;
      case DW_RLE_startx_endx:
        start = address(in.varint());
        end = address(in.varint());
        break;
      case DW_RLE_startx_length:
        start = address(in.varint());
        end = start + in.varint();
        break;
      case DW_RLE_offset_pair:
        start = from + in.varint();
        end = from + in.varint();
        break;
      default:  // the end, or an address written in place, which no linker has relocated
        return;
    }
    if (in.overran() || !visit(start, end)) return;
  }
}

void SplitAddresses::visit_numbered_range_list(u64 index, const RangeVisitor& visit) const {
  Cursor in(range_lists);
  const u8 offset_size = read_table_length(in).offset_size;
  in.skip(4);  // the version, and the sizes of an address and a segment selector
  if (index >= in.u32()) return;
  const u64 table = in.offset();
  in.skip(index * offset_size);
  const u64 offset = read_sized(in, offset_size);
  if (!in.overran()) visit_range_list(table + offset, visit);
}

}  // namespace prof
