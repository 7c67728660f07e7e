// DwarfFile's side of split DWARF: a skeleton unit in the binary, and the unit in another file that it stands for.
#include <dwarf.h>

#include "dwarf/dwarf_file.h"

namespace prof {
namespace {

struct RawValue {
  unsigned form = 0;
  u64 number = 0;
};

// An index or offset as it is written. libdw would follow it into a section that it does not have.
std::optional<RawValue> raw_value(Dwarf_Die& entry, unsigned attribute) {
  constexpr size_t kLongestValue = 10;
  Dwarf_Attribute value;
  Dwarf_Die root;
  u8 offset_size = 0;
  if (!dwarf_attr(&entry, attribute, &value) || !dwarf_diecu(&entry, &root, nullptr, &offset_size)) return std::nullopt;
  Cursor in(Bytes(value.valp, kLongestValue));
  switch (value.form) {
    case DW_FORM_addrx:
    case DW_FORM_strx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
      return RawValue{value.form, in.varint()};
    case DW_FORM_addrx1:
    case DW_FORM_strx1:
      return RawValue{value.form, in.u8()};
    case DW_FORM_addrx2:
    case DW_FORM_strx2:
      return RawValue{value.form, in.u16()};
    case DW_FORM_addrx3:
    case DW_FORM_strx3:
      return RawValue{value.form, in.u32() & 0xffffff};
    case DW_FORM_addrx4:
    case DW_FORM_strx4:
      return RawValue{value.form, in.u32()};
    case DW_FORM_sec_offset:
      return RawValue{value.form, read_sized(in, offset_size)};
    default:
      return std::nullopt;
  }
}

Bytes section_from(Bytes section, u64 offset) { return section.subspan(std::min<u64>(offset, section.size())); }

}  // namespace

std::optional<u64> DwarfFile::split_id(const Unit& unit) {
  if (unit.version >= 5) {
    const Bytes header = sections_[Info].bytes().first(unit.root).subspan(unit.offset);
    Cursor in(header);
    read_table_length(in);
    in.u16();
    const u8 type = in.u8();
    if (type != DW_UT_skeleton && type != DW_UT_split_compile) return std::nullopt;
    return Cursor(header.last(sizeof(u64))).u64();
  }
  auto root = root_of(unit);
  return root ? number(*root, DW_AT_GNU_dwo_id) : std::nullopt;
}

std::optional<DwarfFile::Skeleton> DwarfFile::skeleton_of(const Unit& unit) {
  const auto id = split_id(unit);
  auto root = id ? root_of(unit) : std::nullopt;
  if (!root) return std::nullopt;
  const bool standard = unit.version >= 5;
  Skeleton skeleton{*id, text(*root, standard ? DW_AT_dwo_name : DW_AT_GNU_dwo_name), text(*root, DW_AT_comp_dir)};
  const auto part_at = [&](Part part, unsigned attribute) {
    return section_from(sections_[part].bytes(), raw_value(*root, attribute).value_or(RawValue()).number);
  };
  SplitAddresses& tables = skeleton.addresses;
  tables.addresses = part_at(Addr, standard ? DW_AT_addr_base : DW_AT_GNU_addr_base);
  tables.ranges = part_at(Ranges, DW_AT_GNU_ranges_base);
  Dwarf_Die same;
  dwarf_diecu(&*root, &same, &tables.address_size, nullptr);
  Dwarf_Attribute low;
  Dwarf_Addr base = 0;
  if (dwarf_formaddr(dwarf_attr(&*root, DW_AT_low_pc, &low), &base) == 0) tables.base = base;
  return skeleton;
}

// In a package, a unit counts from the start of its own abbreviations. libdw counts from the start of the section.
void DwarfFile::place_in_package(Unit& unit) {
  const auto share = package_.find(unit.offset);
  if (share == package_.end()) return;
  unit.abbreviations += share->second.abbreviations;
  u8* const field =
      sections_[Info].bytes().data() + unit.offset + (unit.offset_size == 8 ? 12 : 4) + (unit.version >= 5 ? 4 : 2);
  if (unit.offset_size == 8) {
    store(field, unit.abbreviations);
  } else {
    store(field, static_cast<u32>(unit.abbreviations));
  }
}

std::optional<DwarfFile::Unit> DwarfFile::find_split_unit(u64 id) {
  if (!package_.empty()) {
    const auto listed = package_offsets_.find(id);
    const auto unit = listed == package_offsets_.end() ? std::nullopt : unit_at(listed->second);
    return unit && split_id(*unit) == id ? unit : std::nullopt;
  }
  for (auto unit = unit_at(0); unit && budget_.step(); unit = unit_at(unit->end)) {
    if (split_id(*unit) == id) return unit;
  }
  return std::nullopt;
}

std::optional<Dwarf_Die> DwarfFile::enter_split_unit(const Skeleton& skeleton) {
  const auto unit = find_split_unit(skeleton.id);
  if (!unit) return std::nullopt;
  const auto listed = package_.find(unit->offset);
  const Contribution share = listed == package_.end() ? Contribution() : listed->second;
  const u64 header_size = unit->version >= 5 ? 2 * unit->offset_size : 0;
  entered_ = {*unit, skeleton.addresses,
              section_from(sections_[StrOffsets].bytes(), share.string_offsets + header_size)};
  entered_->addresses.range_lists = section_from(sections_[Rnglists].bytes(), share.range_lists);
  return entry_at(unit->root);
}

const char* DwarfFile::indexed_string(Dwarf_Die& entry, unsigned attribute) {
  const auto index = raw_value(entry, attribute);
  if (!index || index->number >= entered_->string_offsets.size()) return nullptr;
  Cursor in(entered_->string_offsets);
  in.skip(index->number * entered_->unit.offset_size);
  const u64 offset = read_sized(in, entered_->unit.offset_size);
  const Bytes strings = sections_[Str].bytes();
  return in.overran() || offset >= strings.size() ? nullptr : as_text(strings).data() + offset;
}

void DwarfFile::visit_ranges(Dwarf_Die& entry, const RangeVisitor& visit) {
  if (!entered_) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &start, &end)) > 0 && visit(start, end);) {
    }
    return;
  }
  const SplitAddresses& tables = entered_->addresses;
  if (const auto list = raw_value(entry, DW_AT_ranges)) {
    if (list->form == DW_FORM_rnglistx) {
      tables.visit_numbered_range_list(list->number, visit);
    } else if (entered_->unit.version >= 5) {
      tables.visit_range_list(list->number, visit);
    } else {
      tables.visit_ranges(list->number, visit);
    }
  } else if (const auto low = raw_value(entry, DW_AT_low_pc)) {
    const u64 start = tables.address(low->number);
    const auto high = raw_value(entry, DW_AT_high_pc);
    visit(start, high ? tables.address(high->number) : start + number(entry, DW_AT_high_pc).value_or(0));
  }
}

}  // namespace prof
