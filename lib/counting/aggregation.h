// Summing counters into rows: over everything, or by CPU, core, die, socket or thread.
#pragma once

#include <array>
#include <map>

#include "counting/readings.h"

namespace prof {

class Aggregator {
 public:
  // Reads the topology and the threads' names now, while the threads are there.
  Aggregator(Aggregation by, const Target& target, const Roots& roots);

  // In perf's order: by event and then CPU, by event and then the busiest thread, or by core and then event.
  std::vector<Row> rows(std::span<const CountedEvent> events, std::span<const Reading> readings) const;

 private:
  struct Place {
    std::array<int, 3> order{};
    std::string name;
  };
  const Place& place_of(const Scope& scope) const;

  Aggregation by_;
  std::map<int, Place> places_;  // by thread id or CPU
  Place everywhere_;
};

}  // namespace prof
