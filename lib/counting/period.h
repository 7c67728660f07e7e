// What counting yields, and what every output is made from: the rows of one run, one interval or the mean of runs.
#pragma once

#include "events/event_spec.h"
#include "host/cgroup_usage.h"

namespace prof {

struct CountedEvent {
  EventSpec spec;
  bool supported = true;
  bool kernel_hidden = false;  // narrowed to user space for want of permission
};

struct Count {
  enum class State { NotSupported, NotCounted, Counted };  // a sum has the greatest state of its parts
  State state = State::NotSupported;
  // A long double holds any 64-bit count exactly, and a mean's fraction too.
  long double raw = 0;
  long double estimate = 0;  // scaled up for the time that other events had the counter
  u64 enabled_ns = 0;
  u64 running_ns = 0;
  u64 covered_ns = 0;  // the time that `estimate` stands for
  u64 starved_ns = 0;  // of `enabled_ns`, that of the CPUs or threads on which it never had a counter
  // The part of a clock's count in which whole CPUs had nothing to run; none when that is not known.
  std::optional<long double> idle_ns = 0;

  bool counted() const { return state == State::Counted; }
  double running_percent() const {
    return running_ns >= enabled_ns ? 100 : 100 * static_cast<double>(running_ns) / static_cast<double>(enabled_ns);
  }
};

struct Metric {
  double value = 0;
  std::string_view unit;
  int decimals = 3;
  bool percent = false;
};

enum class Aggregation { Global, Cpu, Core, Die, Socket, Thread };

// Whether a row may sum several CPUs, and so says how many.
constexpr bool groups_cpus(Aggregation by) {
  return by == Aggregation::Core || by == Aggregation::Die || by == Aggregation::Socket;
}

struct Row {
  size_t event = 0;   // index into the period's events
  std::string place;  // "3" (a CPU), "S0-D0-C1", "nginx-812"; empty when global
  size_t cpus = 0;
  Count count;
  double deviation_percent = 0;  // over several runs: the standard error of the mean
  std::optional<Metric> metric;
};

struct CgroupPeriod {
  std::string name;
  CgroupUsage usage;
  bool removed = false;  // at the end of the period, nothing of this name was being counted
};

struct CommandTimes {
  u64 user_ns = 0;
  u64 system_ns = 0;
};

struct Period {
  std::vector<CountedEvent> events;
  std::vector<Row> rows;
  std::vector<CgroupPeriod> cgroups;
  u64 elapsed_ns = 0;
  std::optional<u64> interval_end_ns;  // since counting began
  std::optional<CommandTimes> command_times;

  struct Repeats {
    u64 runs = 0;
    double elapsed_deviation_ns = 0;
  };
  std::optional<Repeats> repeats;
};

}  // namespace prof
