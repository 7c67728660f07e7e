// What the function behind a DWARF entry is called.
#pragma once

#include <unordered_map>

#include "dwarf/dwarf_file.h"

namespace prof {

// Deeper than any compiler nests entries, and shallow enough for a thread's stack.
inline constexpr int kDeepestEntry = 512;

// Calls `visit` with each child until it returns false.
template <typename Visit>
void for_each_child(Dwarf_Die& parent, DwarfBudget& budget, Visit visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0 && budget.step() && visit(child);) {
    end = dwarf_siblingof(&child, &child);
  }
}

class EntryNames {
 public:
  EntryNames(DwarfFile& file, DwarfBudget& budget) : file_(file), budget_(budget) {}

  // Its linkage name; failing that its plain name, which `qualify` puts after those of the scopes around it. Empty
  // when it has neither.
  std::string of(Dwarf_Die entry, bool qualify);

 private:
  struct Declaration {
    Dwarf_Die entry{};
    std::string_view name;
    std::string_view linkage_name;
  };
  Declaration declaration_of(Dwarf_Die entry);
  std::optional<Dwarf_Die> parent_of(Dwarf_Die& entry);

  DwarfFile& file_;
  DwarfBudget& budget_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;  // by the parent's address
};

}  // namespace prof
