// The flags that shape a table's rows and columns, which report and top share.
#pragma once

#include "prof/command_line.h"
#include "views/report.h"

namespace prof {

// -s --children --no-children --percentage --full-names -n --show-total-period
void declare_row_flags(CommandLine& line, ReportOptions& options);

}  // namespace prof
