// The flags that shape a table's rows and columns, which report and top share.
#pragma once

#include "prof/command_line.h"
#include "views/report.h"

namespace prof {

// -s --children --no-children --percentage --full-names -n --show-total-period
// With `sort_text`, --sort is only stored there, as the recording says which fields are keys.
void declare_row_flags(CommandLine& line, ReportOptions& options, std::optional<std::string>* sort_text = nullptr);

}  // namespace prof
