// The file of --prometheus, which node-exporter may read at any moment: it is replaced whole, or not at all.
#pragma once

#include "counting/prometheus_text.h"

namespace prof {

class PrometheusFile {
 public:
  // Checks that the file can be written, and leaves it as it is until the first interval.
  static Result<PrometheusFile> prepare(std::string path, StatFormat format, u64 interval_ns);

  // Adds the interval and writes the totals. A failure loses no counts, and is told once while it lasts.
  std::vector<Notice> update(const Period& period);
  // Whether the last write failed.
  bool is_behind() const { return failure_.has_value(); }

 private:
  PrometheusFile(std::string path, StatFormat format, u64 interval_ns)
      : path_(std::move(path)), totals_(format), interval_ns_(interval_ns) {}

  std::string path_;
  PrometheusTotals totals_;
  u64 interval_ns_;
  u64 failed_writes_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace prof
