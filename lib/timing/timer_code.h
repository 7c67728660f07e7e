// The BPF code that runs at each end of a call.
#pragma once

#include <functional>

#include "runtimes/bpf_assembler.h"
#include "timing/timer_maps.h"

namespace prof {

// Where each call that lasted long enough is reported as it ends: a sample whose raw data is a TimedCall.
struct CallOutput {
  // A BPF_MAP_TYPE_PERF_EVENT_ARRAY with a BPF_OUTPUT event for each CPU, which may be put in later. It must outlive
  // the hooks. With this, a return probe is used only for a function whose exits cannot all be seen otherwise.
  const Fd* events = nullptr;
  u64 least_ns = 0;
  // More code, for an entry that does not replace another, and for every exit that has an entry, before its output.
  // `call` is a TimedCall on the stack, of which an entry has the start and the span. The code keeps R6 to R9, and
  // uses the stack only below -256. That of an exit leaves in R0 what more the call has cost, in ns.
  std::function<void(bpf::Assembler&, bpf::At call)> at_entry;
  std::function<void(bpf::Assembler&, bpf::At call)> at_exit;
};

// Each public function writes the whole, or the next part, of a Hooks::Action, and ends by running off its end.
class TimerCode {
 public:
  TimerCode(bpf::Assembler& code, const TimerMaps& maps, const CallOutput& output)
      : code_(code), maps_(maps), output_(output) {}

  struct Frame {
    u32 span = 0;
    bool is_go = false;
    bool has_return_probe = false;
    bool entry_repeats = false;
  };
  void enter_function(Frame frame);
  // `is_shared` where calls of other functions end too.
  void leave_function(Frame frame, bool is_shared);

  void start_pair(u32 span);
  void end_pair(u32 span);

  // For the raw tracepoints sys_enter, sys_exit and sched_process_exit.
  void enter_system_call();
  void leave_system_call();
  void end_thread();

 private:
  void begin(u32 span);
  void find_thread(bpf::Label missing);
  void find_or_add_thread(bpf::Label full);
  void add_one(size_t tally_field);
  void jump_unless_cpu_chosen(bpf::Label other);
  void identify_frame(Frame frame, bool has_returned, bpf::Label failed);
  void identify_pair();
  void route_system_call(bpf::Label untimed);
  void open_call(bpf::Label lost, bpf::Label done);
  void close_call(bpf::Label done);
  void count_stray_exit();
  void count_call(bool may_fail);
  void send_call();
  void add_cost(bpf::Operand cost_ns);

  bpf::Assembler& code_;
  const TimerMaps& maps_;
  const CallOutput& output_;
};

}  // namespace prof
