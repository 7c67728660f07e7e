// The loads, branches and instruction fetches in a recording from IBS or PEBS, summed and ranked.
#pragma once

#include "ibs/memory_access.h"
#include "memory/data_symbols.h"
#include "profile/filter.h"
#include "samples/load_options.h"

namespace prof {

// Of one kind of operation: loads, stores, branches or fetches.
struct AccessCounts {
  u64 samples = 0;
  u64 latency_cycles = 0;
  u64 misses = 0;  // mispredicted branches, or fetches that missed the instruction cache
  u64 l1_tlb_misses = 0;
  u64 tlb_misses = 0;
  // What rows are ranked by, and shares are of. Each sample's latency (or misprediction) counts once for every event
  // of its period.
  double cost = 0;

  AccessCounts& operator+=(const AccessCounts& other);
};

enum class AccessKind : u8 { Load, Store, Branch, Fetch };

struct DataPlace {
  u32 pid = kNoTask;  // none for the kernel's memory
  u64 address = 0;
  std::string mapping;  // "[heap]", "libc.so.6", "[kernel]" or "[unknown]"
  DataSymbol symbol;
};

struct MemoryRow {
  AccessCounts counts;
  std::array<u64, kMemoryLevels> served{};  // loads
  u32 subject = 0;                          // what each table of MemoryEvent says
};

// Each table has its costliest row first.
struct MemoryEvent {
  u32 event = 0;                           // of the Profile
  IbsSource registers;                     // of no kind when the samples have only the kernel's fields
  bool has_latency = false;                // else loads are ranked by their number
  std::array<AccessCounts, 4> chosen;      // by AccessKind
  std::array<AccessCounts, 4> unfiltered;  // before the Filter
  u64 without_code_address = 0;            // samples that IBS marked so; they are in no function

  std::vector<MemoryRow> levels;    // a MemoryLevel
  std::vector<MemoryRow> code;      // a LocationId
  std::vector<MemoryRow> objects;   // a DataPlace, for its symbol or else its mapping
  std::vector<MemoryRow> data;      // a DataPlace
  std::vector<MemoryRow> branches;  // a LocationId, for its function
  std::vector<MemoryRow> fetches;   // the same
};

struct MemoryProfile {
  Profile profile;  // the chosen samples of the events below, without their callers
  Filtered filtered;
  std::vector<DataPlace> data;
  std::vector<MemoryEvent> events;
};

// An error when no event of the recording describes memory accesses.
Result<MemoryProfile> load_memory_profile(const Recording& recording, LoadOptions options, const Filter& filter);

}  // namespace prof
