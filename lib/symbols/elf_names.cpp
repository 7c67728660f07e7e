#include "symbols/elf_names.h"

#include <algorithm>

#include "dwarf/dwarf_file.h"
#include "symbols/build_traits.h"
#include "symbols/debug_only.h"
#include "symbols/plt.h"
#include "symbols/runtime_names.h"
#include "symbols/source_frames.h"
#include "symbols/symbol_table.h"
#include "symbols/unwind_ranges.h"

namespace prof {
namespace {

constexpr u64 kNotLoaded = ~u64{0};

bool all_named(const Symbols& symbols) {
  return std::all_of(symbols.begin(), symbols.end(), [](const auto& symbol) { return symbol.has_value(); });
}

// Whether the file has a full table.
bool look_up_in(const ElfFile& file, std::span<const u64> addresses, Symbols& symbols) {
  const SymbolTable table(file, file.section_of_type(SHT_SYMTAB));
  table.look_up(addresses, symbols);
  return !table.empty();
}

// Why a file yields no full symbol table.
NameProblem why_no_table(const ElfFile& file) {
  const bool lost_sections = file.header().e_shoff != 0 && file.sections().empty();
  return lost_sections || file.section_of_type(SHT_SYMTAB) ? NameProblem::Damaged : NameProblem::Stripped;
}

}  // namespace

ImageNames name_in_elf(const NamedElf& binary, std::span<const u64> offsets, const ElfQuery& query) {
  const ElfFile& file = binary.file;
  std::vector<u64> addresses;
  std::vector<size_t> unloaded;
  const bool debug_only = is_debug_only(file);
  for (const u64 offset : offsets) {
    const auto address = debug_only ? address_in_absent_binary(file, offset) : file.address_of(offset);
    if (!address) unloaded.push_back(addresses.size());
    addresses.push_back(address.value_or(kNotLoaded));
  }

  // An indirect function's symbol is at its resolver, unless lld has moved it to the stub. Both places are looked up
  // along with the offsets, after them.
  std::vector<PltStub> stubs = debug_only ? std::vector<PltStub>() : find_plt_stubs(file, addresses);
  for (const PltStub& stub : stubs) {
    if (stub.resolver) addresses.insert(addresses.end(), {*stub.resolver, stub.start});
  }
  Symbols symbols(addresses.size());
  for (const PltStub& stub : stubs) symbols[stub.index].emplace();

  RuntimeNames runtime(file);
  runtime.look_up(addresses, symbols);
  const bool needs_dwarf = (query.inlines || query.lines) && !runtime.has_all();

  bool full_table = look_up_in(file, addresses, symbols);
  const bool lacks_dwarf = needs_dwarf && !DwarfFile::is_in(file);
  const auto debug = query.debug_file && (lacks_dwarf || !all_named(symbols)) ? query.debug_file(binary) : std::nullopt;
  const bool from_debug = debug && look_up_in(debug->file, addresses, symbols);
  full_table = full_table || from_debug;
  if (!all_named(symbols)) SymbolTable::dynamic(file).look_up(addresses, symbols);

  size_t place = offsets.size();
  for (PltStub& stub : stubs) {
    for (const size_t end = place + (stub.resolver ? 2 : 0); place < end; ++place) {
      const auto& target = symbols[place];
      if (!target || target->start != addresses[place]) continue;
      stub.name = fmt::format("{}@plt", target->name);
    }
    symbols[stub.index] = Symbol{stub.name, stub.start, stub.size};
  }
  symbols.resize(offsets.size());
  addresses.resize(offsets.size());
  const bool lacks_names = !all_named(symbols);
  look_up_unwind_ranges(file, addresses, symbols);
  for (const size_t index : unloaded) symbols[index].reset();

  ImageNames names = to_image_names(offsets, addresses, symbols, query.label);
  names.source = from_debug ? debug->path : binary.path;
  if (std::any_of(names.functions.begin(), names.functions.end(), [](const auto& each) { return each.labelled; })) {
    names.problem = NameProblem::Stripped;
  }
  if (!full_table && lacks_names) names.problem = why_no_table(file);

  // No unit describes a stub, and the search for one would read the start of them all.
  for (const PltStub& stub : stubs) addresses[stub.index] = kNotLoaded;
  runtime.withhold(addresses, kNotLoaded);
  add_source_frames(binary, lacks_dwarf && debug ? *debug : binary, addresses, query, names);
  runtime.add_frames(query, names);
  names.build = debug_only ? BuildTraits{.unsure = true} : find_build_traits(file, names.functions);
  return names;
}

}  // namespace prof
