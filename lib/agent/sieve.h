// Which of a lane's records go into the intervals.
#pragma once

#include "agent/backlog.h"
#include "pipeline/consumer.h"
#include "symbols/kallsyms.h"

namespace prof {

// Tells the samples of a CPU that has nothing to do. The kernel's exclude_idle would also hide the soft interrupts that
// run on the idle task, which on a busy network are much of the machine's work.
class IdleTest {
 public:
  // With `has_outsiders`, tasks outside this PID namespace have the idle task's id too.
  IdleTest(const Kallsyms& kernel, bool has_outsiders);

  bool is_idle(const Sample& sample) const;

 private:
  std::vector<Symbol> idling_;
  std::vector<Symbol> serving_interrupts_;
  bool has_outsiders_;
};

// Of the events that are sampled `taken` times a second, `kept` samples stay, and weigh that much more.
struct Thinning {
  u64 taken = 1;
  u64 kept = 1;

  bool applies_to(const Attr& attr) const { return kept < taken && attr.freq && attr.sample_freq == taken; }
  u64 kept_of(u64 samples) const { return (samples * kept + taken - 1) / taken; }
};

struct Sieve {
  const EventTable& events;  // as they are sampled
  IdleTest idle;
  Thinning thinning;
  u64 every_ns = 0;
};

// Adds what passes to `backlog`: of the side band, only the losses. `next`, which may be null, gets every record.
// The references must outlive it.
std::unique_ptr<RecordConsumer> make_sieve_stage(const Sieve& sieve, Backlog& backlog, bool side_band,
                                                 std::unique_ptr<RecordConsumer> next);

}  // namespace prof
