// Summing counters into rows: over everything, or by CPU, core, die, socket or thread.
#pragma once

#include <array>
#include <map>

#include "counting/readings.h"

namespace prof {

class Aggregator {
 public:
  // Reads where each of the readings' CPUs sits, or its thread's name, now, while the thread is there.
  Aggregator(Aggregation by, std::span<const Reading> readings, const Roots& roots);

  // In perf's order: by event and then CPU, by event and then the busiest thread, or by core and then event.
  std::vector<Row> rows(std::span<const CountedEvent> events, std::span<const Reading> readings) const;

 private:
  struct Place {
    std::array<int, 3> order{};
    std::string name;
  };
  static Place find_place(Aggregation by, const Scope& scope, const Roots& roots);

  Aggregation by_;
  std::map<int, Place> places_;  // by thread id or CPU
};

}  // namespace prof
