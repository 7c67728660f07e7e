#include "elf/elf_file.h"

#include <link.h>
#include <sys/auxv.h>

#include "base/cursor.h"
#include "base/file.h"

namespace prof {
namespace {

// A sparse file can claim any size at no cost to its maker.
constexpr u64 kLargestSection = u64{2} << 30;
constexpr u64 kLargestNotes = u64{1} << 20;
constexpr size_t kMostSegments = 4096;
constexpr u64 kMostSections = u64{1} << 18;
constexpr u64 kLongestBuildId = 64;

void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

// libelf allocates for every section as it opens a file, and their number has no limit when section 0 holds it.
bool claims_too_many_sections(int fd) {
  Elf64_Ehdr wide{};
  if (!read_at(fd, 0, {reinterpret_cast<u8*>(&wide), sizeof wide})) return false;
  const auto narrow = load<Elf32_Ehdr>(bytes_of(wide).data());
  const bool is_wide = wide.e_ident[EI_CLASS] == ELFCLASS64;
  if ((is_wide ? wide.e_shnum : narrow.e_shnum) != 0) return false;
  const bool swapped = wide.e_ident[EI_DATA] != ElfFile::kNativeOrder;
  const auto word_at = [&](u64 offset) -> u64 {
    u64 word = 0;
    if (!read_at(fd, offset, {reinterpret_cast<u8*>(&word), sizeof word})) return 0;
    if (is_wide) return swapped ? __builtin_bswap64(word) : word;
    const u32 half = load<u32>(bytes_of(word).data());
    return swapped ? __builtin_bswap32(half) : half;
  };
  const u64 table = word_at(is_wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff));
  const u64 size_field = is_wide ? offsetof(Elf64_Shdr, sh_size) : offsetof(Elf32_Shdr, sh_size);
  return table != 0 && word_at(table + size_field) > kMostSections;
}

Bytes bytes_in(const Elf_Data* data) {
  return data && data->d_buf ? Bytes(static_cast<const u8*>(data->d_buf), data->d_size) : Bytes();
}

}  // namespace

Result<ElfFile> ElfFile::from_descriptor(Fd fd) {
  ElfFile file = PROF_TRY(from_borrowed_descriptor(fd.get()));
  file.fd_ = std::move(fd);
  return file;
}

Result<ElfFile> ElfFile::from_borrowed_descriptor(int fd) {
  if (claims_too_many_sections(fd)) return fail("not a valid ELF file");
  start_libelf();
  ElfFile file;
  file.descriptor_ = fd;
  file.stamp_ = stamp_of(fd);
  PROF_TRY(file.adopt(elf_begin(fd, ELF_C_READ, nullptr)));
  return file;
}

Result<ElfFile> ElfFile::from_memory(Buffer bytes) {
  start_libelf();
  ElfFile file;
  file.memory_ = std::move(bytes);
  PROF_TRY(file.adopt(elf_memory(reinterpret_cast<char*>(file.memory_.data()), file.memory_.size())));
  return file;
}

Status ElfFile::adopt(Elf* elf) {
  elf_.reset(elf);
  size_t count = 0;
  if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header_) || elf_getphdrnum(elf, &count) != 0 ||
      count > kMostSegments) {
    return fail("not a valid ELF file");
  }
  segments_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    if (!gelf_getphdr(elf, static_cast<int>(i), &segments_[i])) return fail("not a valid ELF file");
  }
  return {};
}

const std::vector<ElfFile::Section>& ElfFile::sections() const {
  if (sections_) return *sections_;
  std::vector<Section>& sections = sections_.emplace();
  Section section;
  while ((section.handle = elf_getscn(handle(), sections.size())) && gelf_getshdr(section.handle, &section.header)) {
    sections.push_back(section);
  }
  size_t names_index = 0;
  if (elf_getshdrstrndx(handle(), &names_index) == 0 && names_index < sections.size()) {
    const StringTable names(bytes(&sections[names_index]));
    for (Section& each : sections) each.name = names.at(each.header.sh_name);
  }
  return sections;
}

const ElfFile::Section* ElfFile::section_named(std::string_view name) const {
  for (const Section& section : sections()) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

const ElfFile::Section* ElfFile::section_of_type(u32 type) const {
  for (const Section& section : sections()) {
    if (section.header.sh_type == type) return &section;
  }
  return nullptr;
}

const ElfFile::Section* ElfFile::linked(const Section& section) const {
  const u32 index = section.header.sh_link;
  return index != 0 && index < sections().size() ? &sections()[index] : nullptr;
}

Elf_Data* ElfFile::data(const Section* section) const {
  if (!section || section->header.sh_size > kLargestSection) return nullptr;
  Elf_Data* data = elf_getdata(section->handle, nullptr);
  return data && data->d_buf ? data : nullptr;
}

Bytes ElfFile::bytes(const Section* section) const { return bytes_in(data(section)); }

Bytes ElfFile::loaded_bytes(u64 address, u64 size) const {
  for (const GElf_Phdr& segment : segments_) {
    const u64 skipped = address - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz) continue;
    size = std::min({size, segment.p_filesz - skipped, kLargestSection});
    return bytes_in(elf_getdata_rawchunk(handle(), static_cast<i64>(segment.p_offset + skipped), size, ELF_T_BYTE));
  }
  return {};
}

bool ElfFile::read(u64 offset, std::span<u8> into) const {
  if (descriptor_ >= 0) return read_at(descriptor_, offset, into) == into.size();
  if (offset > memory_.size() || into.size() > memory_.size() - offset) return false;
  std::copy_n(memory_.data() + offset, into.size(), into.data());
  return true;
}

bool ElfFile::was_rewritten() const {
  if (!stamp_) return false;
  const std::optional<FileStamp> now = stamp_of(descriptor_);
  return !now || !now->shows_same_content(*stamp_);
}

Buffer ElfFile::build_id() const {
  u64 budget = kLargestNotes;
  const auto search = [&](u64 offset, u64 size, u64 alignment) {
    if (size > budget) return Buffer();
    budget -= size;
    const bool wide = alignment == 8;
    const Elf_Data* notes =
        elf_getdata_rawchunk(handle(), static_cast<i64>(offset), size, wide ? ELF_T_NHDR8 : ELF_T_NHDR);
    return build_id_in_notes(bytes_in(notes), wide ? 8 : 4);
  };
  for (const GElf_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE) continue;
    if (Buffer id = search(segment.p_offset, segment.p_filesz, segment.p_align); !id.empty()) return id;
  }
  // A module has no segments, and those of a separate debug file may describe the original.
  for (const Section& section : sections()) {
    const GElf_Shdr& header = section.header;
    if (header.sh_type != SHT_NOTE) continue;
    if (Buffer id = search(header.sh_offset, header.sh_size, header.sh_addralign); !id.empty()) return id;
  }
  return {};
}

std::optional<u64> ElfFile::address_of(u64 offset) const {
  std::optional<u64> address;
  for (const GElf_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD || offset < segment.p_offset || offset - segment.p_offset >= segment.p_filesz)
      continue;
    address = offset - segment.p_offset + segment.p_vaddr;
    if (segment.p_flags & PF_X) break;
  }
  return address;
}

Buffer build_id_in_notes(Bytes notes, u64 alignment) {
  Cursor in(notes);
  const auto align = [&] { in.skip(round_up(in.offset(), alignment) - in.offset()); };
  while (in.remaining() > 0) {
    const auto header = in.read<Elf64_Nhdr>();
    const std::string_view owner = in.padded_text(header.n_namesz);
    align();
    const Bytes id = in.bytes(header.n_descsz);
    if (header.n_type == NT_GNU_BUILD_ID && owner == "GNU" && id.size() <= kLongestBuildId)
      return {id.begin(), id.end()};
    align();
  }
  return {};
}

Result<ElfFile> own_vdso() {
  const auto* start = reinterpret_cast<const u8*>(::getauxval(AT_SYSINFO_EHDR));
  if (!start) return fail("this process has no vdso");
  // The kernel maps the whole file, which ends with its section headers.
  const auto header = load<ElfW(Ehdr)>(start);
  return ElfFile::from_memory(Buffer(start, start + header.e_shoff + header.e_shnum * header.e_shentsize));
}

}  // namespace prof
