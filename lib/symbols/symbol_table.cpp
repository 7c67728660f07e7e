#include "symbols/symbol_table.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "elf/dynamic_segment.h"
#include "symbols/code_extent.h"
#include "symbols/unwind_ranges.h"

namespace prof {
namespace {

constexpr u64 kNowhere = ~u64{0};
constexpr u64 kLongestDecodedFunction = 16 << 10;

// "write" for "write@@GLIBC_2.2.5".
std::string_view without_version(std::string_view name) {
  const size_t at = name.find('@');
  if (at == 0 || at == std::string_view::npos || name.ends_with("@plt")) return name;
  return name.substr(0, at);
}

bool covers(const GElf_Sym& symbol, u64 address) { return address - symbol.st_value < symbol.st_size; }

// The symbols that start after one wanted address, up to and including the next.
struct Interval {
  std::optional<GElf_Sym> last;
  u64 first_start = kNowhere;
  u64 last_end = 0;
};

// Ends each symbol that has no size, and so far reaches to the next, where the unwind ranges show other code to begin.
// Where local symbols are not listed, a function may begin at any byte, so it takes a range of its own, or its
// instructions, to give it a size.
void trim_sizeless(const ElfFile& file, bool lists_local_symbols, std::span<const u64> addresses,
                   std::span<const size_t> sizeless, Symbols& symbols) {
  if (sizeless.empty()) return;
  struct Reach {
    u64 end = kNowhere;
    bool has_range = false;
    bool decoded = false;
  };
  std::map<u64, Reach> by_start;
  for (const size_t index : sizeless) by_start[symbols[index]->start];
  visit_unwind_ranges(file, [&](u64 start, u64 size) {
    const auto at = by_start.lower_bound(start);
    if (at != by_start.begin()) std::prev(at)->second.end = std::min(std::prev(at)->second.end, start);
    if (at != by_start.end() && at->first == start && size != 0)
      at->second = {std::min(at->second.end, start + size), true};
    return true;
  });
  for (const size_t index : sizeless) {
    Symbol& symbol = *symbols[index];
    Reach& reach = by_start[symbol.start];
    symbol.size = std::min(symbol.size, reach.end - symbol.start);
    if (!lists_local_symbols && !reach.has_range && !std::exchange(reach.decoded, true)) {
      const Bytes code = file.loaded_bytes(symbol.start, std::min(symbol.size, kLongestDecodedFunction));
      symbol.size = std::max<u64>(reachable_code_size(file.header().e_machine, code), 1);
      reach.end = symbol.start + symbol.size;
    }
    if (addresses[index] - symbol.start >= symbol.size) symbols[index].reset();
  }
}

}  // namespace

SymbolTable::SymbolTable(const ElfFile& file, const ElfFile::Section* section) : file_(file) {
  if (!section || (section->header.sh_type != SHT_SYMTAB && section->header.sh_type != SHT_DYNSYM)) return;
  adopt(file.bytes(section), file.bytes(file.linked(*section)));
  lists_local_symbols_ = section->header.sh_type == SHT_SYMTAB;
}

SymbolTable SymbolTable::dynamic(const ElfFile& file) {
  SymbolTable table(file, file.section_of_type(SHT_DYNSYM));
  if (file.sections().size() <= 1) {
    const DynamicSymbols found = find_dynamic_symbols(file);
    table.adopt(found.entries, found.names);
  }
  return table;
}

void SymbolTable::adopt(Bytes entries, Bytes names) {
  if (names.empty()) return;
  names_ = StringTable(names);
  entries_ = entries;
  count_ = entries.size() / (file_.is_wide() ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
}

// libelf has already put the entries in this machine's byte order.
GElf_Sym SymbolTable::entry(size_t index) const {
  if (file_.is_wide()) return load<Elf64_Sym>(entries_.data() + index * sizeof(Elf64_Sym));
  const auto narrow = load<Elf32_Sym>(entries_.data() + index * sizeof(Elf32_Sym));
  return {narrow.st_name, narrow.st_info, narrow.st_other, narrow.st_shndx, narrow.st_value, narrow.st_size};
}

std::string_view SymbolTable::name_at(size_t index) const {
  return index < count_ ? names_.at(entry(index).st_name) : std::string_view();
}

std::optional<u64> SymbolTable::address_of(std::string_view name) const {
  for (size_t i = 0; i < count_; ++i) {
    if (entry(i).st_shndx != SHN_UNDEF && name_at(i) == name) return entry(i).st_value;
  }
  return std::nullopt;
}

const GElf_Shdr* SymbolTable::code_section_of(const GElf_Sym& symbol) const {
  if (symbol.st_shndx >= std::min<size_t>(SHN_LORESERVE, file_.sections().size())) return nullptr;
  const GElf_Shdr& section = file_.sections()[symbol.st_shndx].header;
  return (section.sh_flags & SHF_EXECINSTR) && symbol.st_value - section.sh_addr < section.sh_size ? &section : nullptr;
}

// The entry, if it names a place in the loaded file.
std::optional<GElf_Sym> SymbolTable::placed_entry(size_t index) const {
  GElf_Sym symbol = entry(index);
  if (symbol.st_name == 0 || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS) return std::nullopt;
  switch (GELF_ST_TYPE(symbol.st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
      if (file_.header().e_machine == EM_ARM) symbol.st_value &= ~u64{1};  // the bit marks Thumb code
      return symbol;
    case STT_OBJECT:
      return symbol;
    case STT_NOTYPE: {
      // A label in assembly code, unless it is an Arm or RISC-V mapping symbol, or the assembler's own.
      const std::string_view name = names_.at(symbol.st_name);
      if (!code_section_of(symbol) || name.starts_with('$') || name.starts_with(".L")) return std::nullopt;
      return symbol;
    }
    default:
      return std::nullopt;
  }
}

// The name that callers write comes first: "write" before "__write" and "__GI___libc_write", although it is weak. One
// that is kept only for old programs ("cfree@GLIBC_2.2.5" for free) comes last.
bool SymbolTable::is_better_alias(const GElf_Sym& a, const GElf_Sym& b) const {
  const auto merit = [this](const GElf_Sym& symbol) {
    const std::string_view name = names_.at(symbol.st_name);
    const bool obsolete = name.find('@') != std::string_view::npos && name.find("@@") == std::string_view::npos;
    const int binding = GELF_ST_BIND(symbol.st_info);
    return std::tuple(symbol.st_size != 0, !obsolete, binding != STB_LOCAL, kNowhere - name.find_first_not_of('_'),
                      binding != STB_WEAK, GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC, without_version(name).size());
  };
  return merit(a) > merit(b);
}

void SymbolTable::look_up(std::span<const u64> addresses, Symbols& symbols) const {
  std::vector<std::pair<u64, size_t>> wanted;  // an address and its index
  for (size_t i = 0; i < addresses.size() && !empty(); ++i) {
    if (!symbols[i]) wanted.emplace_back(addresses[i], i);
  }
  if (wanted.empty()) return;
  std::sort(wanted.begin(), wanted.end());

  std::vector<GElf_Sym> covering;
  std::vector<Interval> intervals(wanted.size() + 1);
  for (size_t index = 0; index < count_; ++index) {
    const auto symbol = placed_entry(index);
    if (!symbol) continue;
    const u64 start = symbol->st_value;
    const auto next =
        std::partition_point(wanted.begin(), wanted.end(), [&](const auto& w) { return w.first < start; });
    if (next != wanted.end() && covers(*symbol, next->first)) covering.push_back(*symbol);
    Interval& interval = intervals[next - wanted.begin()];
    interval.first_start = std::min(interval.first_start, start);
    interval.last_end = std::max(interval.last_end, start + symbol->st_size);
    if (!interval.last || start > interval.last->st_value ||
        (start == interval.last->st_value && is_better_alias(*symbol, *interval.last))) {
      interval.last = symbol;
    }
  }
  for (size_t i = wanted.size(); i-- > 0;) {
    intervals[i].first_start = std::min(intervals[i].first_start, intervals[i + 1].first_start);
  }
  // Taken from the back: by address, and among aliases the best (then the first listed) last.
  std::stable_sort(covering.begin(), covering.end(), [this](const GElf_Sym& a, const GElf_Sym& b) {
    return a.st_value != b.st_value ? a.st_value > b.st_value : is_better_alias(a, b);
  });

  std::vector<size_t> sizeless;
  std::vector<GElf_Sym> open;
  std::optional<GElf_Sym> nearest;
  u64 last_end = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto [address, index] = wanted[i];
    for (; !covering.empty() && covering.back().st_value <= address; covering.pop_back())
      open.push_back(covering.back());
    while (!open.empty() && !covers(open.back(), address)) open.pop_back();
    if (intervals[i].last) nearest = intervals[i].last;
    last_end = std::max(last_end, intervals[i].last_end);
    // It has no size, and is not a label inside a function that has ended.
    const bool open_ended = nearest && nearest->st_value == last_end;

    GElf_Sym found{};
    if (!open.empty()) {
      found = open.back();
    } else if (const GElf_Shdr* section = open_ended ? code_section_of(*nearest) : nullptr) {
      found = *nearest;
      const u64 end = std::min(intervals[i + 1].first_start, section->sh_addr + section->sh_size);
      found.st_size = end - found.st_value;
    }
    const std::string_view name = without_version(names_.at(found.st_name));
    if (covers(found, address) && !name.empty()) symbols[index] = Symbol{name, found.st_value, found.st_size};
    if (symbols[index] && open.empty()) sizeless.push_back(index);
  }
  trim_sizeless(file_, lists_local_symbols_, addresses, sizeless, symbols);
}

}  // namespace prof
