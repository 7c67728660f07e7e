// The text that perf prints for a record other than a sample.
#pragma once

#include "records/record.h"

namespace prof {

// "PERF_RECORD_COMM exec: ls:12/12" and the like, without a final newline. NAMESPACES and TEXT_POKE take several
// lines. A type with nothing to show gives just its name.
void append_record_text(Record record, std::string& out);

}  // namespace prof
