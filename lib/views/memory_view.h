// A MemoryProfile as text tables, or as JSON.
#pragma once

#include "base/sink.h"
#include "memory/memory_profile.h"
#include "profile/function_names.h"

namespace prof {

struct MemoryViewOptions {
  std::optional<double> percent_limit;  // without one, text has the first rows of each table, and JSON has all
  bool relative = false;                // shares are of what the Filter kept, not of all
  bool full_names = false;
  bool quiet = false;
};

void write_memory_text(Sink& out, const MemoryProfile& memory, const MemoryViewOptions& options);
void write_memory_json(Sink& out, const MemoryProfile& memory, const MemoryViewOptions& options);

// What both forms are made from.
struct MemoryTable {
  enum class Subject : u8 { Level, Code, Object, Data, Function };
  std::string_view key;  // in JSON
  std::string_view title;
  Subject subject;
  AccessKind kind;
  std::span<const MemoryRow> rows;  // that reach the limit
  size_t all_rows = 0;
  double whole_cost = 0;

  double percent(const MemoryRow& row) const { return whole_cost == 0 ? 0 : 100 * row.counts.cost / whole_cost; }
};

std::vector<MemoryTable> memory_tables(const MemoryEvent& event, const MemoryViewOptions& options);
std::vector<Notice> memory_warnings(const MemoryProfile& memory);

}  // namespace prof
