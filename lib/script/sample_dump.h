// Every field of a sample, as the raw dump shows it.
#pragma once

#include "records/sample.h"

namespace prof {

// What follows "PERF_RECORD_SAMPLE", to the end of its last line.
void append_sample_dump(const Attr& attr, Record record, std::string_view architecture, std::string& out);

}  // namespace prof
