// One event's samples, grouped by sort keys into rows.
#pragma once

#include "profile/call_tree.h"
#include "profile/filter.h"
#include "profile/sort_keys.h"

namespace prof {

struct Grouping {
  SortKeys keys = default_sort_keys();
  // Whether a sample also counts for the rows of its callers, once for each row.
  bool children = false;
  // With `children`, a filter that looked at callers too leaves rows only for the frames that it matches.
  Filter filter;
  // Otherwise `children` leaves out the functions that mostly say how threads wait, unless the filter names them.
  bool all_rows = false;
};

// Several threads may read one at once. The Profile and the names must outlive it.
class Table {
 public:
  struct Row {
    Weight self;
    Weight total;              // the same as `self` without Grouping::children
    std::vector<u32> entries;  // of the Profile, which make up `total`
    u32 context = 0;           // its cells that come from an entry
    u32 site = 0;              // and those that come from a frame
    u32 longest_us = 0;        // of the waits in `total`
    u64 as_plumbing = 0;       // of the total's period: between a wait's mark and its purpose
  };

  Table(const Profile& profile, const FunctionNames& names, u32 event, Grouping grouping);
  // Of some entries of one event, in ascending order.
  Table(const Profile& profile, const FunctionNames& names, std::span<const u32> entries, Grouping grouping);

  // The columns: the keys of the Grouping, as they apply to this event.
  const SortKeys& keys() const { return grouping_.keys; }
  // By total, heaviest first, then by cells.
  std::span<const Row> rows() const { return rows_; }
  std::span<const Row> rows_reaching(u64 least_period) const;
  size_t plumbing_rows() const { return plumbing_rows_; }  // that were left out
  const Cell& cell(const Row& row, size_t key) const {
    return grouping_.keys[key]->of_frame ? sites_[row.site][key] : contexts_[row.context][key];
  }
  // Whether any sample has a caller or a cut, without which trees would only repeat the rows.
  bool has_stacks() const { return has_stacks_; }

  // The row's whole stacks. With children they start at the row's own frame: where it recurs, at the innermost for
  // callers and at the outermost for callees.
  CallTree tree(const Row& row, Toward toward) const;

 private:
  class Builder;
  using Cells = std::vector<Cell>;  // one for each key

  static size_t slot(const Profile::Location& location, u32 frame);
  StackPosition find_site(StackId stack, u32 site, Toward toward) const;
  bool comes_before(const Row& a, const Row& b) const;

  const Profile& profile_;
  const FunctionNames& names_;
  Grouping grouping_;
  std::vector<Cells> contexts_;
  std::vector<Cells> sites_;
  std::vector<u32> site_by_slot_;
  std::vector<Row> rows_;
  size_t plumbing_rows_ = 0;
  bool has_stacks_ = false;
};

// The least period that is `percent` of `whole`.
u64 period_at(double percent, u64 whole);

}  // namespace prof
