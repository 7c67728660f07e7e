// Makes the backlog into one recording for each interval. It has a thread to itself, which may wait for the disk.
#pragma once

#include "agent/agent.h"
#include "agent/backlog.h"
#include "agent/function_cache.h"

namespace prof {

class IntervalWriter {
 public:
  struct Setup {
    const AgentOptions& options;
    int compression_level = 0;
    Tracker& tracker;
    FunctionCache& functions;
    Backlog& backlog;
    AgentListener& listener;
    std::function<void(Notice)> tell;  // of lost intervals, on the writer's thread
    AgentOutcome& outcome;
  };

  // `metadata` is what all intervals have in common. The first starts now.
  IntervalWriter(Setup setup, Metadata metadata);

  // Until the backlog is closed and empty.
  void run();

 private:
  class Interval;

  // True if it was the last.
  bool write_interval();
  void account_for(const Status& written);
  AgentCost cost() const;

  const Setup setup_;
  const Metadata metadata_;
  const EventTable events_{metadata_.events};
  const std::string run_;
  const u64 began_ns_;
  const u64 began_cpu_ns_;
  u64 start_ns_ = began_ns_;  // of the interval
  u64 sequence_ = 0;
  u64 written_bytes_ = 0;
  u64 lost_in_a_row_ = 0;
};

}  // namespace prof
