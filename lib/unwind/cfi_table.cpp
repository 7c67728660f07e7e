// libdw is given a small ELF file that holds only the table. Given the original, it would read and inflate every debug
// section for the sake of .debug_frame, and the whole of a file that has no section headers.
#include "unwind/cfi_table.h"

#include <dwarf.h>

#include "elf/lazy_section.h"
#include "unwind/cfi_rule.h"
#include "unwind/cfi_screen.h"

namespace prof {
namespace {

constexpr u64 kLargestTable = u64{256} << 20;
constexpr u8 kUsualPointerEncoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;

struct TablePart {
  std::string_view name;
  u64 address = 0;
  u64 offset = 0;  // in the source
  u64 size = 0;
};

using FillPart = std::function<bool(const TablePart&, std::span<u8>)>;

// The last part is the table, and one before it is its index. `fill` copies a part, and says whether it was all there.
template <typename Ehdr, typename Shdr>
std::optional<ElfFile> file_of_class(const ElfFile& original, std::span<const TablePart> parts, const FillPart& fill) {
  using Size = decltype(Shdr::sh_size);
  std::string names(1, '\0');
  std::vector<Shdr> sections(1);
  u64 size = sizeof(Ehdr);
  for (const TablePart& part : parts) {
    if (part.size == 0 || part.size > kLargestTable) return std::nullopt;
    sections.push_back({.sh_name = static_cast<u32>(names.size()),
                        .sh_type = SHT_PROGBITS,
                        .sh_addr = static_cast<Size>(part.address),
                        .sh_offset = static_cast<Size>(size),
                        .sh_size = static_cast<Size>(part.size)});
    names.append(part.name).push_back('\0');
    size += round_up(part.size, 8);
  }
  names.resize(round_up(names.size(), 8));
  sections.push_back(
      {.sh_type = SHT_STRTAB, .sh_offset = static_cast<Size>(size), .sh_size = static_cast<Size>(names.size())});

  const GElf_Ehdr& model = original.header();
  Ehdr header{.e_type = model.e_type, .e_machine = model.e_machine, .e_version = model.e_version};
  std::copy_n(model.e_ident, EI_NIDENT, header.e_ident);
  header.e_ehsize = sizeof(Ehdr);
  header.e_shoff = static_cast<Size>(size + names.size());
  header.e_shentsize = sizeof(Shdr);
  header.e_shnum = static_cast<u16>(sections.size());
  header.e_shstrndx = static_cast<u16>(sections.size() - 1);

  Buffer bytes;
  bytes.reserve(header.e_shoff + sections.size() * sizeof(Shdr));
  Encoder out(bytes);
  out.bytes(bytes_of(header));
  FrameSection index;
  FrameSection table;
  for (const TablePart& part : parts) {
    const size_t start = out.size();
    out.zeros(round_up(part.size, 8));
    index = std::exchange(table, {std::span(bytes).subspan(start, part.size), part.address});
    if (!fill(part, table.bytes)) return std::nullopt;
  }
  const bool index_is_sound = screen_frame_table(header.e_ident, table, parts.back().name == ".eh_frame", index);
  if (!index_is_sound && parts.size() > 1) sections[1].sh_name = 0;
  out.bytes(as_bytes(names));
  for (const Shdr& section : sections) out.bytes(bytes_of(section));
  auto file = ElfFile::from_memory(std::move(bytes));
  return file ? std::optional(std::move(*file)) : std::nullopt;
}

std::optional<ElfFile> file_of_parts(const ElfFile& original, std::span<const TablePart> parts, const FillPart& fill) {
  if (!original.is_native_order()) return std::nullopt;
  return original.is_wide() ? file_of_class<Elf64_Ehdr, Elf64_Shdr>(original, parts, fill)
                            : file_of_class<Elf32_Ehdr, Elf32_Shdr>(original, parts, fill);
}

// Without section headers, it is known only to end with its segment.
std::optional<TablePart> eh_frame_named_by(const ElfFile& file, const TablePart& index) {
  std::array<u8, 8> room{};
  Cursor in(room);
  if (!file.read(index.offset, room) || in.u8() != 1 || in.u8() != kUsualPointerEncoding) return std::nullopt;
  in.skip(2);
  const u64 address = index.address + 4 + in.i32();
  for (const GElf_Phdr& segment : file.segments()) {
    const u64 distance = address - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || distance >= segment.p_filesz) continue;
    return TablePart{".eh_frame", address, segment.p_offset + distance,
                     std::min(segment.p_filesz - distance, kLargestTable)};
  }
  return std::nullopt;
}

struct FreeRow {
  void operator()(Dwarf_Frame* row) const { std::free(row); }
};

std::unique_ptr<Dwarf_Frame, FreeRow> row_at(Dwarf_CFI* cfi, u64 address) {
  Dwarf_Frame* row = nullptr;
  return std::unique_ptr<Dwarf_Frame, FreeRow>(dwarf_cfi_addrframe(cfi, address, &row) == 0 ? row : nullptr);
}

}  // namespace

std::unique_ptr<CfiTable> CfiTable::from_eh_frame(const ElfFile& file, const CallingConvention& convention) {
  std::vector<TablePart> parts;
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME || segment.p_filesz == 0) continue;
    parts = {{".eh_frame_hdr", segment.p_vaddr, segment.p_offset, segment.p_filesz}};
  }
  // A static binary often has no such index, and libdw then makes its own.
  if (const ElfFile::Section* section = file.section_named(".eh_frame")) {
    parts.push_back({".eh_frame", section->header.sh_addr, section->header.sh_offset, section->header.sh_size});
  } else if (const auto found = parts.empty() ? std::nullopt : eh_frame_named_by(file, parts[0])) {
    parts.push_back(*found);
  } else {
    return nullptr;
  }
  // Before room is made for the sizes that the file claims.
  for (const TablePart& part : parts) {
    u8 last = 0;
    if (part.offset + part.size <= part.offset || !file.read(part.offset + part.size - 1, {&last, 1})) return nullptr;
  }
  auto sections = file_of_parts(
      file, parts, [&](const TablePart& part, std::span<u8> into) { return file.read(part.offset, into); });
  return sections ? std::make_unique<CfiTable>(std::move(*sections), convention) : nullptr;
}

std::unique_ptr<CfiTable> CfiTable::from_debug_frame(const ElfFile& file, const CallingConvention& convention) {
  LazySection table(file, ".debug_frame");
  const TablePart part{.name = ".debug_frame", .size = table.size()};
  auto sections = file_of_parts(file, {&part, 1}, [&](const TablePart&, std::span<u8> into) {
    table.place_at(into.data());
    return table.load_all();
  });
  return sections ? std::make_unique<CfiTable>(std::move(*sections), convention) : nullptr;
}

CfiTable::CfiTable(ElfFile sections, const CallingConvention& convention)
    : sections_(std::move(sections)), convention_(convention) {
  if (const ElfFile::Section* section = sections_.section_named(".eh_frame")) {
    eh_frame_.reset(dwarf_getcfi_elf(sections_.handle()));
    cfi_ = eh_frame_.get();
    section_address_ = section->header.sh_addr;
    section_bytes_ = sections_.bytes(section);
  } else {
    dwarf_.reset(dwarf_begin_elf(sections_.handle(), DWARF_C_READ, nullptr));
    cfi_ = dwarf_getcfi(dwarf_.get());
  }
}

std::optional<UnwindRule> CfiTable::rule_at(u64 address) const {
  const auto row = row_at(cfi_, address);
  if (!row) return std::nullopt;
  return rule_of_row(convention_, row.get(), address);
}

void CfiTable::with_row(u64 address, const std::function<void(Dwarf_Frame*)>& use) const {
  if (const auto row = row_at(cfi_, address)) use(row.get());
}

// libdw does not say which FDE a row is from. One whose addresses have an unusual encoding is misread, and then
// covers no code.
void CfiTable::list_entries() {
  std::vector<FrameEntry>& entries = entries_.emplace();
  Elf_Data* data = sections_.data(sections_.section_named(".eh_frame"));
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0; data != nullptr; offset = next) {
    if (dwarf_next_cfi(sections_.header().e_ident, data, true, offset, &next, &entry) != 0 || next <= offset) break;
    if (dwarf_cfi_cie_p(&entry)) continue;
    Cursor in({entry.fde.start, entry.fde.end});
    const u64 start = section_address_ + (entry.fde.start - section_bytes_.data()) + in.i32();
    if (const u32 size = in.u32(); size != 0) entries.push_back({start, size, offset});
  }
  std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) { return a.start < b.start; });
}

std::optional<FrameEntry> CfiTable::entry_at(u64 address) {
  if (!entries_) list_entries();
  const auto next = std::partition_point(entries_->begin(), entries_->end(),
                                         [&](const FrameEntry& entry) { return entry.start <= address; });
  if (next == entries_->begin() || address - next[-1].start >= next[-1].size) return std::nullopt;
  return next[-1];
}

bool CfiTable::cannot_return(u64 address) {
  constexpr int kMostRows = 256;
  const auto entry = entry_at(address);
  if (!entry) return false;
  const FrameLayout at_entry = frameless_layout(convention_);
  bool has_frame = false;
  u64 at = entry->start;
  for (int rows = 0; at - entry->start < entry->size; ++rows) {
    const auto row = row_at(cfi_, at);
    if (!row || rows == kMostRows) return false;
    const UnwindRule rule = rule_of_row(convention_, row.get(), at);
    const bool frameless =
        rule.layout.cfa_register == at_entry.cfa_register && rule.layout.cfa_offset == at_entry.cfa_offset;
    if (rule.kind != UnwindRule::Kind::Layout || (frameless && has_frame)) return false;
    has_frame |= !frameless;
    dwarf_frame_info(row.get(), nullptr, &at, nullptr);
  }
  return has_frame;
}

}  // namespace prof
