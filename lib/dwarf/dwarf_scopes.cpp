#include "dwarf/dwarf_scopes.h"

#include <dwarf.h>

#include <algorithm>

#include "dwarf/dwarf_names.h"

namespace prof {
namespace {

class ScopeWalk {
 public:
  ScopeWalk(DwarfFile& file, std::span<const u64> addresses, CodeBounds code, DwarfBudget& budget)
      : file_(file),
        addresses_(addresses),
        code_(code),
        budget_(budget),
        function_of_(addresses.size()),
        left_(addresses.size()) {
    found.innermost.assign(addresses.size(), InlinedCalls::kNone);
  }

  // Nearly all functions are defined at the top or in a namespace. The rest, such as GCC's lambdas and Rust's
  // methods, are inside types and other functions, which are most of a unit and are searched only with `everywhere`.
  void find_functions(Dwarf_Die& parent, bool everywhere, int depth) {
    if (left_ == 0 || depth == kDeepestEntry) return;
    for_each_child(parent, budget_, [&](Dwarf_Die& child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_subprogram) enter_function(child, depth + 1);
      if (everywhere || tag == DW_TAG_namespace || tag == DW_TAG_module) find_functions(child, everywhere, depth + 1);
      return left_ > 0;
    });
  }

  InlinedCalls found;

 private:
  void enter_function(Dwarf_Die& function, int depth) {
    const size_t left_before = left_;
    for_each_covered_run(file_, function, addresses_, code_, budget_, [&](size_t first, size_t last) {
      for (size_t index = first; index < last; ++index) {
        if (function_of_[index]) continue;
        function_of_[index] = function.addr;
        --left_;
      }
    });
    if (left_ != left_before) find_calls(function, function.addr, InlinedCalls::kNone, depth);
  }

  void find_calls(Dwarf_Die& parent, const void* function, u32 outer, int depth) {
    if (depth == kDeepestEntry) return;
    for_each_child(parent, budget_, [&](Dwarf_Die& child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_inlined_subroutine) enter_call(child, function, outer, depth + 1);
      if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) {
        find_calls(child, function, outer, depth + 1);
      }
      return true;
    });
  }

  void enter_call(Dwarf_Die& call, const void* function, u32 outer, int depth) {
    const auto id = static_cast<u32>(found.calls.size());
    bool wanted = false;
    for_each_covered_run(file_, call, addresses_, code_, budget_, [&](size_t first, size_t last) {
      for (size_t index = first; index < last; ++index) {
        if (function_of_[index] != function) continue;
        found.innermost[index] = id;
        wanted = true;
      }
    });
    if (!wanted) return;
    found.calls.push_back({call, outer});
    if (budget_.step(sizeof(InlinedCalls::Call))) find_calls(call, function, id, depth);
  }

  DwarfFile& file_;
  std::span<const u64> addresses_;
  CodeBounds code_;
  DwarfBudget& budget_;
  std::vector<const void*> function_of_;
  size_t left_;  // addresses that are in no function yet
};

}  // namespace

void for_each_covered_run(DwarfFile& file, Dwarf_Die& entry, std::span<const u64> addresses, CodeBounds code,
                          DwarfBudget& budget, const std::function<void(size_t first, size_t last)>& visit) {
  file.visit_ranges(entry, [&](u64 start, u64 end) {
    const auto first =
        code.holds(start) ? std::lower_bound(addresses.begin(), addresses.end(), start) : addresses.end();
    if (first != addresses.end() && *first < end) {
      visit(first - addresses.begin(), std::lower_bound(first, addresses.end(), end) - addresses.begin());
    }
    return budget.step();
  });
}

InlinedCalls find_inlined_calls(DwarfFile& file, Dwarf_Die root, std::span<const u64> addresses, CodeBounds code,
                                DwarfBudget& budget) {
  ScopeWalk walk(file, addresses, code, budget);
  walk.find_functions(root, false, 0);
  walk.find_functions(root, true, 0);
  return std::move(walk.found);
}

}  // namespace prof
