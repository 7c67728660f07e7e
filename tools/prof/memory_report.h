// prof report --mem: which loads waited longest, and for what.
#pragma once

#include "prof/output.h"
#include "prof/profile_input.h"
#include "views/report.h"

namespace prof {

struct MemoryReportFlags {
  bool wanted = false;
  std::optional<double> percent_limit;
};

// `write_header` comes before the tables.
Result<int> report_memory(const Recording& recording, ProfileInput input, const ReportOptions& options,
                          const MemoryReportFlags& flags, bool json, const OutputOptions& output,
                          const std::function<void(Sink&)>& write_header);

}  // namespace prof
