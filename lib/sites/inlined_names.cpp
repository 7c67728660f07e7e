#include "sites/inlined_names.h"

#include <dwarf.h>

#include "dwarf/dwarf_names.h"

namespace prof::sites {
namespace {

struct InlinedOrigin {
  Dwarf_Die entry{};
  u64 places = 0;
};

void count_origins(DwarfFile& file, Dwarf_Die& parent, DwarfBudget& budget, int depth,
                   std::map<const void*, InlinedOrigin>& origins) {
  if (depth == kDeepestEntry) return;
  for_each_child(parent, budget, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    const auto origin = tag == DW_TAG_inlined_subroutine ? file.reference(child, DW_AT_abstract_origin) : std::nullopt;
    if (origin) {
      InlinedOrigin& counted = origins[origin->addr];
      counted = {*origin, counted.places + 1};
    }
    if (tag != DW_TAG_enumeration_type && tag != DW_TAG_subroutine_type && dwarf_haschildren(&child) > 0)
      count_origins(file, child, budget, depth + 1, origins);
    return true;
  });
}

}  // namespace

InlinedNames find_inlined_names(SiteFile& file, u64 most_bytes) {
  const NamedElf* debug = file.dwarf_file();
  if (debug == nullptr || LazySection(debug->file, ".debug_info").size() > most_bytes) return {};
  const std::optional<NamedElf> alt = find_alt_debug_file(*debug, kDebugDirectory);
  DwarfBudget budget;
  const std::unique_ptr<DwarfFile> dwarf = DwarfFile::open(debug->file, alt ? &alt->file : nullptr, budget);
  if (!dwarf) return {};
  InlinedNames names;
  for (auto unit = dwarf->unit_at(0); unit && budget.step(); unit = dwarf->unit_at(unit->end)) {
    std::optional<Dwarf_Die> root = dwarf->entry_at(unit->root);
    if (!root) continue;
    std::map<const void*, InlinedOrigin> origins;
    count_origins(*dwarf, *root, budget, 0, origins);
    EntryNames entry_names(*dwarf, budget);
    for (const auto& [address, origin] : origins) names[entry_names.of(origin.entry, true)] += origin.places;
  }
  names.erase("");
  return names;
}

}  // namespace prof::sites
