#include "runtimes/go/module.h"

#include <algorithm>

#include "runtimes/go/paged_file.h"

namespace prof::go {
namespace {

constexpr u32 kMagicSince118 = 0xfffffff0;
constexpr u32 kMagicSince120 = 0xfffffff1;
constexpr u64 kLongestSearch = u64{1} << 30;
constexpr size_t kMostCandidates = 16;

// In words, after the header's first eight bytes.
enum HeaderField : u8 { kFunctionCount = 0, kTextStart = 2, kFirstPartOffset = 3 };
// In words. A slice takes three: its address, its length and its capacity.
enum ModuleField : u8 {
  kHeader = 0,
  kFirstPart = 1,
  kLastAddress = 21,
  kText = 22,
  kFunctionData118 = 38,
  kFunctionData120 = 40,
  kModuleWords = 48,
};
using ModuleWords = std::array<u64, kModuleWords>;

struct Region {
  u64 address;
  u64 offset;
  u64 size;
};

class ModuleFinder {
 public:
  explicit ModuleFinder(const ElfFile& file) : file_(file), memory_(file), word_(file.is_wide() ? 8 : 4) {}

  std::optional<Module> find() {
    for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
      const ElfFile::Section* section = file_.section_named(name);
      if (section == nullptr) continue;
      const GElf_Shdr& header = section->header;
      const u32 magic = memory_.word32(header.sh_addr);
      const bool is_of_other_version = magic > kMagicSince120;
      if (header.sh_type == SHT_NOBITS || is_of_other_version) return std::nullopt;
      return module_of({header.sh_addr, header.sh_size}).value_or(Module());
    }
    if (!is_built_by_go()) return std::nullopt;
    // The system's linker merges the table into another section.
    for (const Region& region : regions({".data.rel.ro"}, 0)) {
      for (const u64 found : search(region, std::string_view("\xff\xff\xff\0\0", 5), 1, &ModuleFinder::is_header)) {
        if (const auto module = module_of({found, 0})) return module;
      }
    }
    return std::nullopt;
  }

 private:
  using Check = bool (ModuleFinder::*)(u64);

  bool is_built_by_go() {
    if (file_.sections().size() > 1) return file_.section_named(".go.buildinfo") != nullptr;
    return std::ranges::any_of(regions({}, PF_W),
                               [&](const Region& region) { return !search(region, "\xff Go buildinf:").empty(); });
  }

  // The first of these sections that there is; failing that, the segments that have `flags`.
  std::vector<Region> regions(std::initializer_list<std::string_view> sections, u32 flags) const {
    for (const std::string_view name : sections) {
      const ElfFile::Section* section = file_.section_named(name);
      if (section != nullptr) return {{section->header.sh_addr, section->header.sh_offset, section->header.sh_size}};
    }
    std::vector<Region> found;
    for (const GElf_Phdr& segment : file_.segments()) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags) {
        found.push_back({segment.p_vaddr, segment.p_offset, segment.p_filesz});
      }
    }
    return found;
  }

  // The first few aligned addresses that have `pattern` at `lead` bytes after them, and pass the check.
  std::vector<u64> search(const Region& region, std::string_view pattern, u64 lead = 0, Check check = nullptr) {
    constexpr u64 kPiece = 256 << 10;
    std::vector<u64> found;
    Buffer piece;
    for (u64 done = 0; done < region.size && searched_ < kLongestSearch; done += kPiece) {
      piece.resize(std::min(kPiece + pattern.size() - 1, region.size - done));
      searched_ += kPiece;
      if (!file_.read(region.offset + done, piece)) break;
      const u8* const end = piece.data() + piece.size();
      for (const u8* at = piece.data();; ++at) {
        at = static_cast<const u8*>(::memmem(at, end - at, pattern.data(), pattern.size()));
        if (at == nullptr) break;
        const u64 address = region.address + done + (at - piece.data()) - lead;
        const bool may_be_it = address % word_ == 0 && (lead == 0 || at == piece.data() || at[-1] >> 1 == 0xf0 >> 1);
        if (may_be_it && (check == nullptr || (this->*check)(address))) found.push_back(address);
        if (found.size() == kMostCandidates) return found;
      }
    }
    return found;
  }

  u64 header_field(u64 table, unsigned field) { return memory_.number(table + 8 + u64{field} * word_, word_); }

  bool is_header(u64 table) {
    const u32 magic = memory_.word32(table);
    const u8 unit = memory_.byte(table + 6);
    return (magic == kMagicSince118 || magic == kMagicSince120) && (unit == 1 || unit == 2 || unit == 4) &&
           memory_.byte(table + 7) == word_;
  }

  ModuleWords words_at(u64 address) {
    ModuleWords words{};
    for (size_t index = 0; index < words.size(); ++index) words[index] = memory_.number(address + index * word_, word_);
    return words;
  }

  // `table` has a size of 0 if that is not known.
  std::optional<Module> module_of(Extent table) {
    if (!is_header(table.start)) return std::nullopt;
    const std::string_view pointer = as_text(bytes_of(table.start)).substr(0, word_);
    for (const Region& region : regions({".go.module", ".noptrdata"}, PF_W)) {
      for (const u64 address : search(region, pointer)) {
        if (const auto module = checked_module(table, words_at(address))) return module;
      }
    }
    return relocated_module(table);
  }

  // Some linkers leave a position-independent program's pointers out of its data, and only in its relocations.
  std::optional<Module> relocated_module(Extent table) {
    const ElfFile::Section* section = file_.section_named(".rela.dyn");
    const Bytes bytes = file_.is_wide() ? file_.bytes(section ? section : file_.section_named(".rela")) : Bytes();
    const auto relocation = [&](size_t index) { return load<Elf64_Rela>(bytes.data() + index * sizeof(Elf64_Rela)); };
    const size_t count = bytes.size() / sizeof(Elf64_Rela);
    for (size_t index = 0, tried = 0; index < count && tried < kMostCandidates; ++index) {
      if (static_cast<u64>(relocation(index).r_addend) != table.start) continue;
      ++tried;
      const u64 address = relocation(index).r_offset;
      ModuleWords words = words_at(address);
      for (size_t other = 0; other < count; ++other) {
        const Elf64_Rela each = relocation(other);
        const u64 field = (each.r_offset - address) / word_;
        if (field < words.size()) words[field] = static_cast<u64>(each.r_addend);
      }
      if (const auto module = checked_module(table, words)) return module;
    }
    return std::nullopt;
  }

  std::optional<Module> checked_module(Extent table, const ModuleWords& words) {
    Module module{.is_since_1_20 = memory_.word32(table.start) == kMagicSince120,
                  .instruction_unit = memory_.byte(table.start + 6)};
    unsigned index = 0;
    for (Extent* part : {&module.names, &module.unit_files, &module.files, &module.values, &module.functions}) {
      *part = {words[kFirstPart + 3 * index], words[kFirstPart + 3 * index + 1]};
      if (part->start != table.start + header_field(table.start, kFirstPartOffset + index++)) return std::nullopt;
      if (part->size >> 32 != 0) return std::nullopt;
    }
    module.unit_files.size = module.files.start - module.unit_files.start;
    const u64 count = header_field(table.start, kFunctionCount);
    if (words[kHeader] != table.start || count >= module.functions.size / 8) return std::nullopt;
    module.function_count = static_cast<u32>(count);
    module.code = {words[kText], memory_.word32(module.functions.start + 8 * count)};
    // Otherwise the linker has moved pieces of the code apart, and the table's offsets would name the wrong functions.
    if (module.code.start + module.code.size != words[kLastAddress]) return std::nullopt;

    module.function_data = words[module.is_since_1_20 ? kFunctionData120 : kFunctionData118];
    // From Go 1.26, whose header no longer has the start of the code, that data is the rest of the table's section.
    // It is then known by its value, wherever a later version puts the field.
    if (header_field(table.start, kTextStart) == 0) {
      const auto found = std::find_if(words.begin() + kFunctionData120, words.end(), [&](u64 word) {
        return word > module.functions.start && word - table.start < table.size;
      });
      if (found != words.end()) module.function_data = *found;
    }
    return module;
  }

  const ElfFile& file_;
  PagedFile memory_;
  const unsigned word_;
  u64 searched_ = 0;
};

}  // namespace

std::optional<Module> find_module(const ElfFile& file) {
  return file.header().e_ident[EI_DATA] == ELFDATA2LSB ? ModuleFinder(file).find() : std::nullopt;
}

}  // namespace prof::go
