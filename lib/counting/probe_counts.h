// Counts the hits of probes in a BPF map. A dummy counter holds each one's place among the events, and gives its times.
#pragma once

#include <map>

#include "counting/readings.h"
#include "hooks/probe_events.h"

namespace prof {

class ProbeCounts {
 public:
  // `readings` are those of the open events. `probes` must outlive the counts.
  static Result<ProbeCounts> attach(ProbeEvents& probes, std::span<const Reading> readings, bool by_thread);

  // Puts the hits since the last call into what the dummy counters have gained.
  Status fill(std::span<Reading> gained);

 private:
  explicit ProbeCounts(const ProbeEvents& probes) : probes_(&probes) {}
  Result<std::vector<u64>> read_gains(size_t position, size_t row);

  const ProbeEvents* probes_;
  // A count for each CPU, under position * rows + row. There is one row, or one for each of the first threads.
  std::shared_ptr<const Fd> counts_;
  size_t rows_ = 1;
  std::map<int, size_t> row_of_thread_;
  std::vector<std::vector<u64>> last_;  // by key
};

}  // namespace prof
