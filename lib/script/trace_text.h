// The words that perf 6.1 has for what is in an Intel PT trace.
#pragma once

#include "perfdata/recording.h"
#include "pt/trace_item.h"
#include "views/ordered_output.h"

namespace prof {

// The field `flags`, which is blank for an item that is no branch.
void append_trace_flags(const TraceItem& item, std::string& out);
void append_ptwrite(u64 payload, bool has_address, std::string& out);
// A whole line.
void append_trace_error(const TraceItem& item, std::string& out);

// Whether `callindent` names where a branch went, or where it came from.
bool is_indented_by_target(const TraceItem& item);
bool is_return(const TraceItem& item);

// For the raw dump: what follows the type of an AUXTRACE_INFO record, and the packets that follow an AUXTRACE record.
void append_trace_info_dump(Record record, std::string& out);
void append_packet_dump(const Recording& recording, u64 position, TextPart& part);

}  // namespace prof
