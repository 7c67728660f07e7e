// The forms in which periods are written: perf's table, its separated columns, and its JSON lines.
#pragma once

#include <memory>

#include "base/sink.h"
#include "counting/period.h"

namespace prof {

struct StatFormat {
  Aggregation aggregation = Aggregation::Global;
  bool scaled = true;
};

class PeriodWriter {
 public:
  virtual ~PeriodWriter() = default;
  virtual void write(const Period& period, Sink& out) = 0;
};

// `subject` completes "Performance counter stats for".
std::unique_ptr<PeriodWriter> make_table_writer(StatFormat options, std::string subject, bool group_digits);
std::unique_ptr<PeriodWriter> make_csv_writer(StatFormat options, std::string separator);
std::unique_ptr<PeriodWriter> make_json_writer(StatFormat options);

}  // namespace prof
