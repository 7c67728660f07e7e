// The text of the fields that are bit sets or need a table, in the words that perf 6.1 has for them.
#pragma once

#include <string>

#include "perfdata/metadata.h"

namespace prof {

void append_misc_letters(Record record, std::string& out);
// "2024-05-01 12:00:00", in the local time zone.
void append_date_and_time(u64 unix_s, std::string& out);
void append_data_source(u64 source, std::string& out);
void append_registers(std::string_view architecture, u64 mask, const SampledRegisters& registers, std::string& out);
// What follows a branch's two addresses.
void append_branch_flags(u64 flags, std::string& out);
void append_page_size(u64 bytes, std::string& out);

}  // namespace prof
