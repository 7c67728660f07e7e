#include "timing/timer_code.h"

#include <bit>

#include "records/timed_call.h"

namespace prof {
namespace {

// The timer's part of the stack.
struct TimerStack {
  OpenCallKey key;
  CallStart open;
  TimedCall call;
  TimedThread thread;
  u64 task;
  u64 word;
  u32 index;
  u32 unused;
};
static_assert(sizeof(TimerStack) <= 256);

constexpr bpf::At on_timer_stack(size_t offset) {
  return {bpf::Fp, static_cast<i32>(offset) - static_cast<i32>(sizeof(TimerStack))};
}
#define PROF_SLOT(member) on_timer_stack(offsetof(TimerStack, member))

constexpr bpf::At field_of(bpf::Reg base, size_t offset) { return {base, static_cast<i32>(offset)}; }

// Offsets in the kernel's pt_regs, and what in them marks a 32-bit program.
#if defined(__x86_64__)
constexpr i32 kGoroutineRegister = 8;  // r14
constexpr i32 kSystemCallNumber = 120;
constexpr i32 kProgramCounter = 128;
constexpr i32 kModeRegister = 136;  // cs
constexpr i32 kStackRegister = 152;
constexpr i32 kLongModeBit = 0x10;  // 0x33 has it, and 0x23 does not
#else
constexpr i32 kGoroutineRegister = 28 * 8;
constexpr i32 kLinkRegister = 30 * 8;
constexpr i32 kStackRegister = 31 * 8;
constexpr i32 kProgramCounter = 32 * 8;
constexpr i32 kModeRegister = 33 * 8;  // pstate
constexpr i32 kSystemCallNumber = 35 * 8;
constexpr i32 kCompatModeBit = 0x10;
#endif

constexpr i32 kGoStackTop = 8;  // g.stack.hi
constexpr i32 kMostNestedPairs = 256;
constexpr i32 kPairDepthKey = -1;  // the entry with this depth holds a thread's present depth in place of a time
constexpr i32 kMostErrno = 4095;
constexpr i32 kLastRestartCode = 516;   // from ERESTARTSYS, which is SpanCounts::kFirstKernelError
constexpr i32 kNotARestartCode = 515;   // ENOIOCTLCMD
constexpr i32 kInUntimedCall = 0x8000;  // in a thread's traits

}  // namespace

using bpf::If;
using bpf::Label;
using enum bpf::Reg;
using enum bpf::Size;

void TimerCode::begin(u32 span) {
  for (size_t offset = 0; offset < sizeof(TimerStack); offset += sizeof(u64))
    code_.store(U64, on_timer_stack(offset), 0);
  code_.store(U32, PROF_SLOT(key.span), static_cast<i32>(span));
  code_.store(U32, PROF_SLOT(call.span), static_cast<i32>(span));
}

void TimerCode::add_one(size_t tally_field) {
  const Label done = code_.label();
  code_.look_up(maps_.tallies, PROF_SLOT(call.span), done);
  code_.move(R1, 1);
  code_.atomic_add(U64, field_of(R0, tally_field), R1);
  code_.bind(done);
}

void TimerCode::add_cost(bpf::Operand cost_ns) {
  const Label done = code_.label();
  code_.store(U32, PROF_SLOT(index), 0);
  code_.look_up(maps_.totals, PROF_SLOT(index), done);
  // An estimate can bear the rare lost addition.
  code_.load(U64, R1, field_of(R0, offsetof(TimerTotals, cost_ns)));
  code_.add(R1, cost_ns);
  code_.store(U64, field_of(R0, offsetof(TimerTotals, cost_ns)), R1);
  code_.bind(done);
}

void TimerCode::jump_unless_cpu_chosen(Label other) {
  if (!maps_.chosen_cpus) return;
  code_.call(BPF_FUNC_get_smp_processor_id);
  code_.store(U32, PROF_SLOT(index), R0);
  code_.look_up(maps_.chosen_cpus, PROF_SLOT(index), other);
  code_.load(U32, R0, {R0});
  code_.jump_if(R0, If::Equal, 0, other);
}

// These two leave the thread's TimedThread in R0.
void TimerCode::find_thread(Label missing) {
  code_.call(BPF_FUNC_get_current_task);
  code_.store(U64, PROF_SLOT(task), R0);
  code_.look_up(maps_.threads, PROF_SLOT(task), missing);
}

void TimerCode::find_or_add_thread(Label full) {
  const Label missing = code_.label();
  const Label found = code_.label();
  find_thread(missing);
  code_.jump(found);
  code_.bind(missing);
  code_.call(BPF_FUNC_get_current_pid_tgid);
  code_.shift_right(R0, 32);
  code_.store(U32, PROF_SLOT(thread.process), R0);
  code_.update(maps_.threads, PROF_SLOT(task), PROF_SLOT(thread), BPF_ANY);
  code_.look_up(maps_.threads, PROF_SLOT(task), full);
  code_.bind(found);
}

void TimerCode::end_thread() {
  const Label done = code_.label();
  code_.call(BPF_FUNC_get_current_task);
  code_.store(U64, PROF_SLOT(task), R0);
  code_.erase(maps_.threads, PROF_SLOT(task));
  code_.jump_if(R0, If::NotEqual, 0, done);
  code_.store(U32, PROF_SLOT(index), 0);
  code_.look_up(maps_.totals, PROF_SLOT(index), done);
  code_.move(R1, 1);
  code_.atomic_add(U64, field_of(R0, offsetof(TimerTotals, threads_ended)), R1);
  code_.bind(done);
}

// Stores the call under the key on the stack. The clock is read as late as can be.
void TimerCode::open_call(Label lost, Label done) {
  const Label elsewhere = code_.label();
  const Label replace = code_.label();
  const Label stored = code_.label();
  jump_unless_cpu_chosen(elsewhere);
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.store(U64, PROF_SLOT(open.start_ns), R0);
  code_.store(U64, PROF_SLOT(call.start_ns), R0);
  code_.update(maps_.open_calls, PROF_SLOT(key), PROF_SLOT(open), BPF_NOEXIST);
  code_.jump_if(R0, If::NotEqual, 0, replace);
  if (output_.at_entry) output_.at_entry(code_, PROF_SLOT(call));
  code_.jump(stored);
  code_.bind(replace);
  code_.update(maps_.open_calls, PROF_SLOT(key), PROF_SLOT(open), BPF_EXIST);
  code_.jump_if(R0, If::Equal, 0, stored);
  // Whatever is there must not be taken for this call's start.
  code_.erase(maps_.open_calls, PROF_SLOT(key));
  code_.jump(lost);
  code_.bind(stored);
  add_one(offsetof(SpanTally, entries));
  code_.jump(done);
  if (!maps_.chosen_cpus) return;
  code_.bind(elsewhere);
  code_.update(maps_.open_calls, PROF_SLOT(key), PROF_SLOT(open), BPF_ANY);
  code_.jump(done);
}

// R0 is the CallStart under the key on the stack, and R9 the time.
void TimerCode::close_call(Label done) {
  code_.load(U64, R7, field_of(R0, offsetof(CallStart, start_ns)));
  code_.erase(maps_.open_calls, PROF_SLOT(key));
  code_.jump_if(R7, If::Equal, 0, done);
  code_.store(U64, PROF_SLOT(call.start_ns), R7);
  code_.subtract(R9, R7);
  code_.store(U64, PROF_SLOT(call.duration_ns), R9);
  count_call(false);
  send_call();
  code_.jump(done);
}

void TimerCode::count_stray_exit() {
  const Label done = code_.label();
  jump_unless_cpu_chosen(done);
  add_one(offsetof(SpanTally, stray_exits));
  code_.bind(done);
}

// Counts the TimedCall on the stack.
void TimerCode::count_call(bool may_fail) {
  const Label done = code_.label();
  const Label not_longest = code_.label();
  const Label in_range = code_.label();
  code_.look_up(maps_.tallies, PROF_SLOT(call.span), done);
  code_.load(U64, R7, PROF_SLOT(call.duration_ns));
  code_.atomic_add(U64, field_of(R0, offsetof(SpanTally, total_ns)), R7);
  code_.load(U64, R1, field_of(R0, offsetof(SpanTally, max_ns)));
  code_.jump_if(R7, If::AtMost, R1, not_longest);
  code_.store(U64, field_of(R0, offsetof(SpanTally, max_ns)), R7);
  code_.bind(not_longest);

  code_.call(BPF_FUNC_get_smp_processor_id);
  code_.bit_and(R0, static_cast<i32>(maps_.copies - 1));
  code_.load(U32, R1, PROF_SLOT(call.span));
  code_.multiply(R1, static_cast<i32>(maps_.copies));
  code_.add(R0, R1);
  code_.store(U32, PROF_SLOT(index), R0);
  code_.look_up(maps_.counts, PROF_SLOT(index), done);

  // R8 becomes the most that R7 can be shifted by and keep seven bits. This has no branches for the CPU to guess.
  code_.move(R8, 0);
  for (i32 step = 32; step != 0; step /= 2) {
    code_.move(R1, R7);
    code_.shift_right(R1, step);
    code_.move(R2, i32{DurationHistogram::kPerDoubling - 1});
    code_.subtract(R2, R1);
    code_.shift_right(R2, 63);
    code_.shift_left(R2, std::countr_zero(static_cast<u32>(step)));
    code_.shift_right(R7, R2);
    code_.add(R8, R2);
  }
  code_.multiply(R8, i32{DurationHistogram::kPerDoubling});
  code_.add(R8, R7);
  code_.jump_if(R8, If::Below, i32{DurationHistogram::kBuckets}, in_range);
  code_.move(R8, i32{DurationHistogram::kBuckets - 1});
  code_.bind(in_range);
  code_.shift_left(R8, 3);
  code_.move(R2, R0);
  code_.add(R2, R8);
  code_.move(R1, 1);
  code_.atomic_add(U64, field_of(R2, offsetof(SpanCounts, durations)), R1);

  if (may_fail) {
    const Label indexed = code_.label();
    const Label other = code_.label();
    code_.load(U16, R8, PROF_SLOT(call.error));
    code_.jump_if(R8, If::Equal, 0, done);
    code_.jump_if(R8, If::Below, i32{SpanCounts::kPlainErrors}, indexed);
    code_.jump_if(R8, If::Below, i32{SpanCounts::kFirstKernelError}, other);
    code_.subtract(R8, i32{SpanCounts::kFirstKernelError - SpanCounts::kPlainErrors});
    code_.jump_if(R8, If::Below, i32{SpanCounts::kErrors}, indexed);
    code_.bind(other);
    code_.move(R8, 0);
    code_.bind(indexed);
    code_.shift_left(R8, 3);
    code_.add(R0, R8);
    code_.atomic_add(U64, field_of(R0, offsetof(SpanCounts, errors)), R1);
  }
  code_.bind(done);
}

void TimerCode::send_call() {
  if (output_.at_exit) {
    output_.at_exit(code_, PROF_SLOT(call));
    code_.move(R7, R0);
    add_cost(R7);
  }
  if (output_.events == nullptr) return;
  const Label done = code_.label();
  code_.load(U64, R0, PROF_SLOT(call.duration_ns));
  code_.move_wide(R1, output_.least_ns);
  code_.jump_if(R0, If::Below, R1, done);
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.move(R8, R0);
  code_.move(R1, R6);
  code_.move_map(R2, *output_.events);
  code_.move_wide(R3, BPF_F_CURRENT_CPU);
  code_.move_address(R4, PROF_SLOT(call));
  code_.move(R5, i32{sizeof(TimedCall)});
  code_.call(BPF_FUNC_perf_event_output);
  code_.move(R9, R0);
  // What a sample costs depends on its stack. The limit is for a program that was preempted meanwhile.
  constexpr i32 kDearestSampleNs = 20'000;
  const Label plausible = code_.label();
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.move(R7, R0);
  code_.subtract(R7, R8);
  code_.jump_if(R7, If::AtMost, kDearestSampleNs, plausible);
  code_.move(R7, kDearestSampleNs);
  code_.bind(plausible);
  add_cost(R7);
  code_.jump_if(R9, If::Equal, 0, done);
  add_one(offsetof(SpanTally, unsent));
  code_.bind(done);
}

// Fills in the key on the stack and, unless a return probe has replaced it, the return address.
void TimerCode::identify_frame(Frame frame, [[maybe_unused]] bool has_returned, Label failed) {
  code_.call(BPF_FUNC_get_current_pid_tgid);
  code_.shift_right(R0, 32);
  code_.store(U32, PROF_SLOT(key.process), R0);
  code_.load(U64, R7, {R6, kStackRegister});
#if defined(__x86_64__)
  if (has_returned) {
    // The return took its address off the stack: 8 bytes, or 4 in a 32-bit program.
    code_.load(U64, R1, {R6, kModeRegister});
    code_.bit_and(R1, kLongModeBit);
    code_.shift_right(R1, 2);
    code_.add(R1, 4);
    code_.subtract(R7, R1);
  }
  if (!frame.has_return_probe) {
    code_.move_address(R1, PROF_SLOT(open.return_address));
    code_.move(R2, i32{sizeof(u32)});
    code_.move(R3, R7);
    code_.call(BPF_FUNC_probe_read_user);
  }
#else
  if (!frame.has_return_probe) {
    code_.load(U64, R1, {R6, kLinkRegister});
    code_.store(U32, PROF_SLOT(open.return_address), R1);
  }
#endif
  if (!frame.is_go) {
    code_.store(U64, PROF_SLOT(key.frame), R7);
    return;
  }
  code_.load(U64, R3, {R6, kGoroutineRegister});
  code_.store(U64, PROF_SLOT(key.frame), R3);
  code_.add(R3, kGoStackTop);
  code_.move_address(R1, PROF_SLOT(word));
  code_.move(R2, i32{sizeof(u64)});
  code_.call(BPF_FUNC_probe_read_user);
  code_.jump_if(R0, If::NotEqual, 0, failed);
  code_.load(U64, R1, PROF_SLOT(word));
  code_.subtract(R1, R7);
  code_.store(U64, PROF_SLOT(key.depth), R1);
}

void TimerCode::enter_function(Frame frame) {
  const Label lost = code_.label();
  const Label done = code_.label();
  begin(frame.span);
  identify_frame(frame, false, lost);
  code_.load(U64, R1, {R6, kProgramCounter});
  code_.store(U64, PROF_SLOT(open.entry), R1);
  if (frame.entry_repeats) {
    const Label is_new = code_.label();
    code_.look_up(maps_.open_calls, PROF_SLOT(key), is_new);
    code_.load(U64, R1, field_of(R0, offsetof(CallStart, return_address)));
    code_.load(U64, R2, PROF_SLOT(open.return_address));
    code_.jump_if(R1, If::Equal, R2, done);
    code_.bind(is_new);
  }
  find_or_add_thread(lost);
  open_call(lost, done);
  code_.bind(lost);
  add_one(offsetof(SpanTally, lost));
  code_.bind(done);
}

void TimerCode::leave_function(Frame frame, bool is_shared) {
  const Label same_call = code_.label();
  const Label stray = code_.label();
  const Label done = code_.label();
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.move(R9, R0);
  begin(frame.span);
  identify_frame(frame, frame.has_return_probe, stray);
  code_.look_up(maps_.open_calls, PROF_SLOT(key), stray);
  // An entry with another return address was left by a call that never returned. The exception is the address that a
  // return probe on some other function puts there, which is the start of a page.
  constexpr i32 kWithinPage = 0xfff;
  code_.load(U64, R1, field_of(R0, offsetof(CallStart, return_address)));
  code_.load(U64, R2, PROF_SLOT(open.return_address));
  code_.jump_if(R1, If::Equal, R2, same_call);
  code_.bit_and(R1, kWithinPage);
  code_.bit_and(R2, kWithinPage);
  code_.multiply(R1, R2);
  code_.jump_if(R1, If::NotEqual, 0, stray);
  code_.bind(same_call);
  code_.load(U64, R1, field_of(R0, offsetof(CallStart, entry)));
  code_.store(U64, PROF_SLOT(call.entry), R1);
  code_.store(
      U16, PROF_SLOT(call.flags),
      (frame.has_return_probe ? TimedCall::kSampledInCaller : 0) | (frame.is_go ? TimedCall::kSharedThread : 0));
  close_call(done);
  code_.bind(stray);
  if (!is_shared) count_stray_exit();
  code_.bind(done);
}

// With the thread in R0, fills in the key of its depth.
void TimerCode::identify_pair() {
  code_.load(U32, R1, field_of(R0, offsetof(TimedThread, process)));
  code_.store(U32, PROF_SLOT(key.process), R1);
  code_.load(U64, R1, PROF_SLOT(task));
  code_.store(U64, PROF_SLOT(key.frame), R1);
  code_.store(U64, PROF_SLOT(key.depth), kPairDepthKey);
}

void TimerCode::start_pair(u32 span) {
  const Label first = code_.label();
  const Label found = code_.label();
  const Label lost = code_.label();
  const Label done = code_.label();
  begin(span);
  find_or_add_thread(lost);
  identify_pair();
  code_.look_up(maps_.open_calls, PROF_SLOT(key), first);
  code_.jump(found);
  code_.bind(first);
  code_.update(maps_.open_calls, PROF_SLOT(key), PROF_SLOT(open), BPF_ANY);
  code_.look_up(maps_.open_calls, PROF_SLOT(key), lost);
  code_.bind(found);
  code_.load(U64, R1, {R0});
  code_.add(R1, 1);
  code_.store(U64, {R0}, R1);
  // Starts that never end, such as those of failed queries, thus take a bounded number of places.
  code_.bit_and(R1, kMostNestedPairs - 1);
  code_.store(U64, PROF_SLOT(key.depth), R1);
  open_call(lost, done);
  code_.bind(lost);
  add_one(offsetof(SpanTally, lost));
  code_.bind(done);
}

void TimerCode::end_pair(u32 span) {
  const Label stray = code_.label();
  const Label done = code_.label();
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.move(R9, R0);
  begin(span);
  find_thread(stray);
  identify_pair();
  code_.look_up(maps_.open_calls, PROF_SLOT(key), stray);
  code_.load(U64, R1, {R0});
  code_.jump_if(R1, If::Equal, 0, stray);
  code_.move(R2, R1);
  code_.subtract(R2, 1);
  code_.store(U64, {R0}, R2);
  code_.bit_and(R1, kMostNestedPairs - 1);
  code_.store(U64, PROF_SLOT(key.depth), R1);
  code_.look_up(maps_.open_calls, PROF_SLOT(key), stray);
  close_call(done);
  code_.bind(stray);
  count_stray_exit();
  code_.bind(done);
}

// From the number in R7, puts the span on the stack and the traits in R7.
void TimerCode::route_system_call(Label untimed) {
  const Label in_range = code_.label();
  const Label native = code_.label();
  code_.jump_if(R7, If::Below, i32{SystemCallRoutes::kNumbers}, in_range);
  code_.move(R7, i32{SystemCallRoutes::kNumbers - 1});
  code_.bind(in_range);
  code_.move_address(R1, PROF_SLOT(word));
  code_.move(R2, i32{sizeof(u64)});
  code_.load(U64, R3, {R6});
  code_.add(R3, kModeRegister);
  code_.call(BPF_FUNC_probe_read_kernel);
  code_.load(U64, R1, PROF_SLOT(word));
#if defined(__x86_64__)
  constexpr i32 kCompatCodeSegment = 0x23;
  code_.bit_and(R1, 0xffff);
  code_.jump_if(R1, If::NotEqual, kCompatCodeSegment, native);
#else
  code_.bit_and(R1, kCompatModeBit);
  code_.jump_if(R1, If::Equal, 0, native);
#endif
  code_.add(R7, i32{SystemCallRoutes::kNumbers});
  code_.bind(native);
  code_.store(U32, PROF_SLOT(index), R7);
  code_.look_up(maps_.routes, PROF_SLOT(index), untimed);
  code_.load(U16, R1, field_of(R0, offsetof(SystemCallRoute, span)));
  code_.store(U32, PROF_SLOT(call.span), R1);
  code_.load(U16, R7, field_of(R0, offsetof(SystemCallRoute, traits)));
  code_.jump_if(R7, If::Equal, 0, untimed);
}

void TimerCode::enter_system_call() {
  const Label untimed = code_.label();
  const Label lost = code_.label();
  const Label done = code_.label();
  const bpf::At traits = field_of(R8, offsetof(TimedThread, route.traits));
  begin(0);
  code_.load(U64, R7, {R6, sizeof(u64)});
  route_system_call(untimed);
  jump_unless_cpu_chosen(untimed);
  find_or_add_thread(lost);
  code_.move(R8, R0);
  code_.store(U16, traits, R7);
  code_.load(U32, R1, PROF_SLOT(call.span));
  code_.store(U16, field_of(R8, offsetof(TimedThread, route.span)), R1);
  add_one(offsetof(SpanTally, entries));
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.store(U64, field_of(R8, offsetof(TimedThread, start_ns)), R0);
  code_.store(U64, PROF_SLOT(call.start_ns), R0);
  if (output_.at_entry) output_.at_entry(code_, PROF_SLOT(call));
  code_.jump(done);

  code_.bind(untimed);
  find_or_add_thread(done);
  code_.move(R8, R0);
  code_.store(U16, traits, kInUntimedCall);
  code_.jump(done);
  code_.bind(lost);
  add_one(offsetof(SpanTally, lost));
  code_.bind(done);
}

void TimerCode::leave_system_call() {
  const Label new_thread = code_.label();
  const Label unentered = code_.label();
  const Label ordinary = code_.label();
  const Label stray = code_.label();
  const Label ended = code_.label();
  const Label failed = code_.label();
  const Label count = code_.label();
  const Label done = code_.label();
  const bpf::At result{R6, sizeof(u64)};
  const bpf::At traits = field_of(R8, offsetof(TimedThread, route.traits));
  begin(0);
  find_thread(new_thread);
  code_.move(R8, R0);
  code_.load(U16, R7, traits);
  code_.store(U16, traits, 0);
  code_.jump_if(R7, If::Equal, kInUntimedCall, done);
  code_.move(R9, 1);  // whether an entry would have been seen
  code_.jump_if(R7, If::Equal, 0, unentered);
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.load(U64, R1, field_of(R8, offsetof(TimedThread, start_ns)));
  code_.store(U64, PROF_SLOT(call.start_ns), R1);
  code_.subtract(R0, R1);
  code_.store(U64, PROF_SLOT(call.duration_ns), R0);
  code_.load(U16, R1, field_of(R8, offsetof(TimedThread, route.span)));
  code_.store(U32, PROF_SLOT(call.span), R1);
  code_.jump(ended);

  code_.bind(new_thread);
  find_or_add_thread(done);
  code_.move(R9, 0);
  code_.bind(unentered);
  code_.move_address(R1, PROF_SLOT(word));
  code_.move(R2, i32{sizeof(u32)});
  code_.load(U64, R3, {R6});
  code_.add(R3, kSystemCallNumber);
  code_.call(BPF_FUNC_probe_read_kernel);
  code_.load(U32, R7, PROF_SLOT(word));
  route_system_call(done);
  code_.load(U64, R8, result);
  code_.jump_if(R8, If::NotEqual, 0, ordinary);
  code_.jump_if(R7, If::AnyBit, i32{SystemCallRoute::kStartsProgram}, done);
  code_.bind(ordinary);
  code_.jump_if(R9, If::Equal, 0, stray);
  code_.jump_if(R8, If::Below, -kMostErrno, stray);
  // A seccomp filter refused it, which happens before sys_enter. It counts as a failed call that took no time.
  jump_unless_cpu_chosen(done);
  add_one(offsetof(SpanTally, entries));
  code_.jump(ended);
  code_.bind(stray);
  count_stray_exit();
  code_.jump(done);

  code_.bind(ended);
  code_.jump_if(R7, If::AnyBit, i32{SystemCallRoute::kHasNoResult}, count);
  code_.load(U64, R1, result);
  code_.jump_if(R1, If::Below, -kMostErrno, count);
  code_.move(R2, 0);
  code_.subtract(R2, R1);
  code_.jump_if(R2, If::Below, i32{SpanCounts::kFirstKernelError}, failed);
  code_.jump_if(R2, If::Above, kLastRestartCode, failed);
  code_.jump_if(R2, If::Equal, kNotARestartCode, failed);
  add_one(offsetof(SpanTally, interrupted));
  code_.jump(count);
  code_.bind(failed);
  code_.store(U16, PROF_SLOT(call.error), R2);
  code_.bind(count);
  count_call(true);
  code_.load(U64, R1, PROF_SLOT(call.start_ns));
  code_.jump_if(R1, If::Equal, 0, done);
  send_call();
  code_.bind(done);
}

#undef PROF_SLOT

}  // namespace prof
