#include "dwarf/dwarf_file.h"

#include <dwarf.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "base/cursor.h"
#include "base/units.h"

namespace prof {
namespace {

constexpr std::array<std::string_view, 10> kDwarfSections = {
    ".debug_info",     ".debug_abbrev",      ".debug_aranges", ".debug_line",   ".debug_str",
    ".debug_line_str", ".debug_str_offsets", ".debug_addr",    ".debug_ranges", ".debug_rnglists"};

constexpr u64 kLongestDwarfLookupNs = 30 * kNsPerSecond;
constexpr u64 kMostDwarfBytes = u64{2} << 30;
constexpr u64 kHeldUnitBytes = u64{32} << 20;
constexpr size_t kMostUnits = size_t{1} << 18;
constexpr u64 kLargestPackageIndex = u64{32} << 20;
constexpr u64 kMostAttributes = 64;
// Zeros after each section, which end its last string and its last value.
constexpr u64 kSectionGuard = 16;
// Enough for a unit's header, and for its own entry.
constexpr u64 kUnitHeaderBytes = 256;
constexpr u64 kUnitRootBytes = 4096;

u64 thread_cpu_ns() { return clock_ns(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

DwarfBudget::DwarfBudget() : deadline_ns_(thread_cpu_ns() + kLongestDwarfLookupNs) {}

bool DwarfBudget::step(u64 bytes) {
  bytes_ += bytes;
  const bool look_at_clock = ++steps_ % 256 == 0;
  spent_ = spent_ || bytes_ > kMostDwarfBytes || (look_at_clock && thread_cpu_ns() > deadline_ns_);
  return !spent_;
}

bool DwarfFile::is_in(const ElfFile& file) { return LazySection(file, kDwarfSections[Info]).size() != 0; }

std::unique_ptr<DwarfFile> DwarfFile::open_sections(const ElfFile& file, std::string_view suffix, DwarfBudget& budget) {
  if (!file.is_native_order()) return nullptr;
  std::unique_ptr<DwarfFile> opened(new DwarfFile(budget));
  for (const std::string_view name : kDwarfSections)
    opened->sections_.emplace_back(file, std::string(name).append(suffix));
  if (!opened->make_image()) return nullptr;
  for (const Part part : {Abbrev, LineStr, StrOffsets, Addr, Ranges, Rnglists}) {
    LazySection& section = opened->sections_[part];
    if (!budget.step(section.size()) || !section.load_all()) return nullptr;
    opened->opening_bytes_ += section.size();
  }
  return opened;
}

std::unique_ptr<DwarfFile> DwarfFile::open_split(const ElfFile& file, DwarfBudget& budget) {
  auto opened = open_sections(file, ".dwo", budget);
  LazySection index(file, ".debug_cu_index");
  if (!opened || index.size() == 0) return opened;
  if (index.size() > kLargestPackageIndex) return nullptr;
  Buffer bytes(index.size() + 1);
  index.place_at(bytes.data());
  if (index.load_all()) opened->package_ = read_package_index(index.bytes());
  if (opened->package_.empty()) return nullptr;
  for (const auto& [offset, share] : opened->package_) opened->package_offsets_[share.id] = offset;
  return opened;
}

std::unique_ptr<DwarfFile> DwarfFile::open(const ElfFile& file, const ElfFile* alt, DwarfBudget& budget) {
  auto opened = open_sections(file, "", budget);
  if (!opened) return nullptr;
  if (alt) opened->alt_ = open(*alt, nullptr, budget);
  if (opened->alt_) dwarf_setalt(opened->dwarf_.get(), opened->alt_->dwarf_.get());
  return opened;
}

// A compressed section would be decompressed from its start each time.
bool DwarfFile::is_worth_reopening() const {
  return unit_bytes_ > std::max(kHeldUnitBytes, 2 * opening_bytes_) && !alt_ &&
         std::ranges::none_of(sections_, &LazySection::is_compressed);
}

bool DwarfFile::make_image() {
  struct Head {
    Elf64_Ehdr file;
    std::array<Elf64_Shdr, kDwarfSections.size() + 2> sections;  // after the null section, and that of the names
    std::array<char, 256> names;
  } head{};
  head.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ElfFile::kNativeOrder, EV_CURRENT},
               .e_type = ET_DYN,
               .e_version = EV_CURRENT,
               .e_shoff = offsetof(Head, sections),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_shentsize = sizeof(Elf64_Shdr),
               .e_shnum = static_cast<u16>(head.sections.size()),
               .e_shstrndx = 1};
  head.sections[1] = {.sh_type = SHT_STRTAB, .sh_offset = offsetof(Head, names), .sh_size = head.names.size()};
  u32 name = 1;
  u64 end = sizeof head;
  for (size_t part = 0; part < sections_.size(); ++part) {
    // libdw refuses a file without .debug_info, and an alt file may hold only strings.
    const u64 size = std::max<u64>(sections_[part].size(), part == Info ? 1 : 0);
    head.sections[part + 2] = {.sh_name = name, .sh_type = SHT_PROGBITS, .sh_offset = end, .sh_size = size};
    name += static_cast<u32>(kDwarfSections[part].copy(&head.names[name], std::string_view::npos)) + 1;
    end = round_up(end + size + kSectionGuard, 8);
  }

  auto image = MemoryMap::map(end, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  if (!image) return false;
  image_ = std::move(*image);
  u8* const start = image_.bytes().data();
  ::madvise(start, end, MADV_NOHUGEPAGE);  // most of it is never touched
  store(start, head);
  for (size_t part = 0; part < sections_.size(); ++part) {
    sections_[part].place_at(start + head.sections[part + 2].sh_offset);
  }
  elf_.reset(elf_memory(reinterpret_cast<char*>(start), end));
  dwarf_.reset(elf_ ? dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr) : nullptr);
  return dwarf_ != nullptr;
}

Bytes DwarfFile::address_ranges() {
  LazySection& section = sections_[Aranges];
  return budget_.step(section.size()) && section.load_all() ? section.bytes() : Bytes();
}

// libdw too reads the header of every unit before the one that it wants.
DwarfFile::Unit* DwarfFile::find_unit(u64 offset) {
  for (u64 start = units_.empty() ? 0 : units_.back().end; start <= offset; start = units_.back().end) {
    Dwarf_Off end = 0;
    Dwarf_Off abbreviations = 0;
    size_t header_size = 0;
    Dwarf_Half version = 0;
    u8 offset_size = 0;
    if (units_.size() == kMostUnits || !sections_[Info].load(start, kUnitHeaderBytes) ||
        dwarf_next_unit(dwarf_.get(), start, &end, &header_size, &version, &abbreviations, nullptr, &offset_size,
                        nullptr, nullptr) != 0 ||
        end < start + header_size || end > sections_[Info].size()) {
      return nullptr;
    }
    units_.push_back({start, start + header_size, end, abbreviations, version, offset_size});
    place_in_package(units_.back());
  }
  return &*std::partition_point(units_.begin(), units_.end(), [&](const Unit& unit) { return unit.end <= offset; });
}

std::optional<DwarfFile::Unit> DwarfFile::unit_at(u64 offset) {
  const Unit* unit = find_unit(offset);
  return unit ? std::optional(*unit) : std::nullopt;
}

std::optional<Dwarf_Die> DwarfFile::root_of(const Unit& unit) {
  Dwarf_Die root;
  if (!sections_[Info].load(unit.root, kUnitRootBytes) || !dwarf_offdie(dwarf_.get(), unit.root, &root)) {
    return std::nullopt;
  }
  return root;
}

// An attribute can take no space in an entry, so without a limit one call to libdw could take any time.
bool DwarfFile::has_sane_abbreviations(const Unit& unit) {
  Cursor in(sections_[Abbrev].bytes());
  in.skip(unit.abbreviations);
  while (in.varint() != 0) {
    in.varint();  // the tag
    in.u8();      // whether it has children
    for (u64 count = 0;; ++count) {
      const u64 attribute = in.varint();
      const u64 form = in.varint();
      if (attribute == 0 && form == 0) break;
      if (form == DW_FORM_implicit_const) in.varint();
      if (count == kMostAttributes) return false;
    }
    if (!budget_.step()) return false;
  }
  return true;
}

std::optional<Dwarf_Die> DwarfFile::entry_at(u64 offset) {
  Unit* unit = find_unit(offset);
  if (!unit) return std::nullopt;
  if (!unit->usable) {
    const u64 size = unit->end - unit->offset;
    unit_bytes_ += size;
    unit->usable = budget_.step(size) && has_sane_abbreviations(*unit) && sections_[Info].load(unit->offset, size);
  }
  Dwarf_Die entry;
  return *unit->usable && dwarf_offdie(dwarf_.get(), offset, &entry) ? std::optional(entry) : std::nullopt;
}

std::optional<Dwarf_Die> DwarfFile::reference(Dwarf_Die& entry, unsigned attribute) {
  if (alt_ && dwarf_cu_getdwarf(entry.cu) == alt_->dwarf_.get()) return alt_->reference(entry, attribute);
  Dwarf_Attribute value;
  Dwarf_Die target;
  Dwarf_Half version = 0;
  u8 address_size = 0;
  u8 offset_size = 0;
  if (!dwarf_attr(&entry, attribute, &value) ||
      !dwarf_cu_die(entry.cu, &target, &version, nullptr, &address_size, &offset_size, nullptr, nullptr)) {
    return std::nullopt;
  }
  Cursor in(Bytes(value.valp, sizeof(u64)));
  switch (value.form) {
    case DW_FORM_ref_addr:
      if (entered_) return std::nullopt;  // its strings are counted from another skeleton's
      return entry_at(read_sized(in, version == 2 ? address_size : offset_size));
    case DW_FORM_GNU_ref_alt:
      return alt_ ? alt_->entry_at(read_sized(in, offset_size)) : std::nullopt;
    case DW_FORM_ref_sig8:  // of a type, never of a function
      return std::nullopt;
    default:
      return dwarf_formref_die(&value, &target) ? std::optional(target) : std::nullopt;
  }
}

std::string_view DwarfFile::text(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute value;
  if (!dwarf_attr(&entry, attribute, &value)) return {};
  const bool indexed = entered_ && value.form != DW_FORM_string && value.form != DW_FORM_strp;
  const char* start = indexed ? indexed_string(entry, attribute) : dwarf_formstring(&value);
  for (DwarfFile* file = this; start && file; file = file->alt_.get()) {
    for (const Part part : {Str, LineStr, Info}) {
      if (const auto found = file->sections_[part].load_text(start)) return *found;
    }
  }
  return {};
}

std::optional<u64> DwarfFile::number(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Word word = 0;
  return dwarf_formudata(dwarf_attr(&entry, attribute, &value), &word) == 0 ? std::optional<u64>(word) : std::nullopt;
}

std::span<u8> DwarfFile::line_table(Dwarf_Die& root) {
  LazySection& section = sections_[Line];
  const auto offset = number(root, DW_AT_stmt_list);
  if (!offset || !section.load(*offset, kUnitHeaderBytes)) return {};
  const std::span<u8> rest = section.bytes().subspan(*offset);
  Cursor in(rest);
  const u64 length = read_table_length(in).length;
  const u16 version = Cursor(rest.subspan(in.offset())).u16();
  in.skip(length);
  if (in.overran() || !budget_.step(length) || !section.load(*offset, in.offset())) return {};
  // From version 5 the table's paths are kept in one of the string sections.
  LazySection& strings = sections_[Str];
  if (version >= 5 && sections_[LineStr].size() == 0 && !strings.load_all()) return {};
  return rest.first(in.offset());
}

}  // namespace prof
