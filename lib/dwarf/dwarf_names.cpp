#include "dwarf/dwarf_names.h"

#include <dwarf.h>

#include <algorithm>

namespace prof {
namespace {

constexpr int kLongestOriginChain = 16;
constexpr int kMostQualifiers = 32;

// glibc's calls to its own functions go through hidden aliases.
std::string_view without_internal_prefix(std::string_view name) {
  return name.starts_with("__GI_") ? name.substr(5) : name;
}

}  // namespace

EntryNames::Declaration EntryNames::declaration_of(Dwarf_Die entry) {
  Declaration found;
  std::optional<Dwarf_Die> next = entry;
  for (int hops = 0; next && hops < kLongestOriginChain; ++hops) {
    found.entry = *next;
    if (found.name.empty()) found.name = file_.text(found.entry, DW_AT_name);
    for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
      if (found.linkage_name.empty()) found.linkage_name = file_.text(found.entry, attribute);
    }
    next = file_.reference(found.entry, DW_AT_abstract_origin);
    if (!next) next = file_.reference(found.entry, DW_AT_specification);
  }
  return found;
}

// Entries do not point to their parents, so this comes down from the unit's root. Empty for a child of that.
std::optional<Dwarf_Die> EntryNames::parent_of(Dwarf_Die& entry) {
  Dwarf_Die scope;
  if (!dwarf_diecu(&entry, &scope, nullptr, nullptr)) return std::nullopt;
  for (int depth = 0; depth < kDeepestEntry; ++depth) {
    const auto [listed, added] = children_.try_emplace(scope.addr);
    std::vector<Dwarf_Die>& children = listed->second;
    if (added) {
      for_each_child(scope, budget_, [&](const Dwarf_Die& child) {
        children.push_back(child);
        return budget_.step(sizeof child);
      });
    }
    const auto after = std::partition_point(children.begin(), children.end(),
                                            [&](const Dwarf_Die& child) { return child.addr <= entry.addr; });
    if (after == children.begin()) break;
    if (after[-1].addr == entry.addr) return depth == 0 ? std::nullopt : std::optional(scope);
    scope = after[-1];
  }
  return std::nullopt;
}

std::string EntryNames::of(Dwarf_Die entry, bool qualify) {
  Declaration inner = declaration_of(entry);
  if (!inner.linkage_name.empty()) return std::string(without_internal_prefix(inner.linkage_name));
  std::string name(inner.name);
  for (int count = 0; qualify && !name.empty() && count < kMostQualifiers; ++count) {
    auto parent = parent_of(inner.entry);
    if (!parent) break;
    const int tag = dwarf_tag(&*parent);
    if (tag == DW_TAG_lexical_block) {
      inner.entry = *parent;
      continue;
    }
    const std::string_view unnamed = tag == DW_TAG_namespace                ? "(anonymous namespace)"
                                     : inner.name.starts_with("operator()") ? "{lambda}"
                                                                            : "{unnamed type}";
    inner = declaration_of(*parent);
    name = fmt::format("{}::{}", inner.name.empty() ? unnamed : inner.name, name);
  }
  return name;
}

}  // namespace prof
