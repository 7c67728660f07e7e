// The dump of `prof script -D`: a record's bytes, then its fields.
#pragma once

#include "records/event_table.h"

namespace prof {

struct Metadata;

struct DumpSource {
  std::string_view path;               // shown after each position
  std::string_view architecture;       // as Metadata has it; names the registers
  const Metadata* metadata = nullptr;  // tells which events are IBS
};

// Whole lines, the first of them blank.
void append_raw_dump(const EventTable& events, Record record, u64 position, std::string& out,
                     const DumpSource& source = {});

}  // namespace prof
