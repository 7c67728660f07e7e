#include "timing/busy_threads.h"

#include <bpf/bpf.h>

#include <algorithm>

#include "records/timed_call.h"

namespace prof {
namespace {

// The least recently used are forgotten.
constexpr size_t kMostBusyThreads = 16'384;
// What a sample with a stack takes from its thread; see the overhead of wall time in the manual.
constexpr i32 kStackSampleNs = 8'000;

constexpr bpf::At kBusyTid{bpf::Fp, -508};
constexpr bpf::At kBlankIndex{bpf::Fp, -512};
// With the Thread in R0.
constexpr bpf::At kBusyOpenCalls{bpf::R0, offsetof(BusyThreads::Thread, open_calls)};
constexpr bpf::At kBusySince{bpf::R0, offsetof(BusyThreads::Thread, since_ns)};
constexpr bpf::At kBusyCost{bpf::R0, offsetof(BusyThreads::Thread, cost_ns)};
constexpr bpf::At kBusySlowCalls{bpf::R0, offsetof(BusyThreads::Thread, slow_calls)};

bpf::At member_at(bpf::At structure, size_t offset) {
  return {structure.base, structure.offset + static_cast<i32>(offset)};
}

}  // namespace

bool BusyThreads::Thread::may_have_been_slow_at(u64 time_ns) const {
  if (open_calls != 0 && since_ns <= time_ns) return true;
  // Calls are noted as they end, so those that have been forgotten ended before the oldest that is left.
  if (slow_calls > kSlowCallsKept && time_ns <= slow[slow_calls % kSlowCallsKept].end_ns) return true;
  return std::ranges::any_of(slow, [&](SlowCall call) { return call.start_ns <= time_ns && time_ns <= call.end_ns; });
}

Result<BusyThreads> BusyThreads::create(u64 least_ns) {
  Fd map = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_LRU_HASH, "prof_busy", sizeof(u32), sizeof(Thread), kMostBusyThreads));
  Fd blank = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_ARRAY, "prof_blank", sizeof(u32), sizeof(Thread), 1));
  return BusyThreads(std::move(map), std::move(blank), least_ns);
}

void BusyThreads::look_up_own(bpf::Assembler& code, bpf::Label missing) const {
  code.call(BPF_FUNC_get_current_pid_tgid);
  code.store(bpf::U32, kBusyTid, bpf::R0);
  code.look_up(map_, kBusyTid, missing);
}

Result<Fd> BusyThreads::load_gate(const Fd& successors) const {
  using namespace bpf;
  Assembler code;
  const Label refuse = code.label();
  code.move(R6, R1);
  look_up_own(code, refuse);
  code.load(U64, R1, kBusyOpenCalls);
  code.jump_if(R1, If::Equal, 0, refuse);
  code.load(U64, R1, kBusyCost);
  code.add(R1, kStackSampleNs);
  code.store(U64, kBusyCost, R1);
  code.move(R1, R6);
  code.tail_call(successors, 0);
  code.exit_with(1);
  code.bind(refuse);
  code.exit_with(0);
  return code.load_program(BPF_PROG_TYPE_PERF_EVENT, "prof_in_call");
}

void BusyThreads::write_entry(bpf::Assembler& code, bpf::At call) const {
  using namespace bpf;
  const Label missing = code.label();
  const Label found = code.label();
  const Label nested = code.label();
  const Label done = code.label();
  look_up_own(code, missing);
  code.jump(found);

  code.bind(missing);
  code.store(U32, kBlankIndex, 0);
  code.look_up(blank_, kBlankIndex, done);
  code.move(R3, R0);
  code.move_map(R1, map_);
  code.move_address(R2, kBusyTid);
  code.move(R4, BPF_NOEXIST);
  code.call(BPF_FUNC_map_update_elem);
  code.look_up(map_, kBusyTid, done);

  code.bind(found);
  code.load(U64, R1, kBusyOpenCalls);
  code.jump_if(R1, If::NotEqual, 0, nested);
  code.load(U64, R2, member_at(call, offsetof(TimedCall, start_ns)));
  code.store(U64, kBusySince, R2);
  code.bind(nested);
  code.add(R1, 1);
  code.store(U64, kBusyOpenCalls, R1);
  code.bind(done);
}

// A slow call is noted before it stops being open, as find() may read in between.
void BusyThreads::write_exit(bpf::Assembler& code, bpf::At call) const {
  using namespace bpf;
  const Label from_elsewhere = code.label();
  const Label fast = code.label();
  const Label done = code.label();
  look_up_own(code, from_elsewhere);
  code.load(U64, R1, kBusyOpenCalls);
  code.jump_if(R1, If::Equal, 0, from_elsewhere);
  code.load(U64, R2, member_at(call, offsetof(TimedCall, start_ns)));
  code.load(U64, R3, kBusySince);
  code.jump_if(R3, If::Above, R2, from_elsewhere);

  code.load(U64, R3, member_at(call, offsetof(TimedCall, duration_ns)));
  code.move_wide(R4, least_ns_);
  code.jump_if(R3, If::Below, R4, fast);
  code.add(R3, R2);
  code.load(U64, R4, kBusySlowCalls);
  code.move(R5, R4);
  code.bit_and(R5, static_cast<i32>(kSlowCallsKept - 1));
  code.multiply(R5, static_cast<i32>(sizeof(Thread::SlowCall)));
  code.add(R5, R0);
  const At slot{R5, offsetof(Thread, slow)};
  code.store(U64, member_at(slot, offsetof(Thread::SlowCall, start_ns)), R2);
  code.store(U64, member_at(slot, offsetof(Thread::SlowCall, end_ns)), R3);
  code.add(R4, 1);
  code.store(U64, kBusySlowCalls, R4);

  code.bind(fast);
  code.subtract(R1, 1);
  code.store(U64, kBusyOpenCalls, R1);
  code.load(U64, R1, kBusyCost);
  code.store(U64, kBusyCost, 0);
  code.move(R0, R1);
  code.jump(done);

  code.bind(from_elsewhere);
  const At flags = member_at(call, offsetof(TimedCall, flags));
  code.load(U16, R1, flags);
  code.bit_or(R1, TimedCall::kSharedThread);
  code.store(U16, flags, R1);
  code.move(R0, 0);
  code.bind(done);
}

std::optional<BusyThreads::Thread> BusyThreads::find(u32 tid) const {
  Thread thread;
  return ::bpf_map_lookup_elem(map_.get(), &tid, &thread) == 0 ? std::optional(thread) : std::nullopt;
}

}  // namespace prof
