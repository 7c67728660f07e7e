// Which threads are inside a timed call, and when each one's last slow calls were. Wall time needs no stack of any
// other moment, so the kernel takes none outside a call, and prof stores few from the calls that turn out fast.
#pragma once

#include <array>
#include <optional>

#include "runtimes/bpf_assembler.h"

namespace prof {

class BusyThreads {
 public:
  static constexpr size_t kSlowCallsKept = 16;

  struct Thread {
    struct SlowCall {
      u64 start_ns = 0;
      u64 end_ns = 0;
    };
    // A call that is left by an exception keeps it above 0 until the next call from there, which costs only time.
    u64 open_calls = 0;
    u64 since_ns = 0;  // the start of the first of them
    u64 cost_ns = 0;   // of the stacks that were taken since its last exit
    u64 slow_calls = 0;
    std::array<SlowCall, kSlowCallsKept> slow;  // the latest, by their number

    // Of a time before this was read.
    bool may_have_been_slow_at(u64 time_ns) const;
  };

  static Result<BusyThreads> create(u64 least_ns);

  // For the sampling events: it turns away the sample of a thread that is in no call, and goes on to the first of
  // `successors` for the others.
  Result<Fd> load_gate(const Fd& successors) const;
  // For CallOutput.
  void write_entry(bpf::Assembler& code, bpf::At call) const;
  void write_exit(bpf::Assembler& code, bpf::At call) const;

  // By its id in the machine's first PID namespace. Any thread may call it.
  std::optional<Thread> find(u32 tid) const;

 private:
  BusyThreads(Fd map, Fd blank, u64 least_ns) : map_(std::move(map)), blank_(std::move(blank)), least_ns_(least_ns) {}
  void look_up_own(bpf::Assembler& code, bpf::Label missing) const;

  Fd map_;
  Fd blank_;  // one Thread of zeros
  u64 least_ns_;
};

}  // namespace prof
