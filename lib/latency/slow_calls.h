// What `prof latency --slower-than` tells of the slow calls: which they were, who made them, and where their time went.
#pragma once

#include "latency/call_profile.h"

namespace prof {

// Names are raw bytes. Each list has the longest time first.
struct SlowCalls {
  struct Call : RecordedCall {
    std::string name;
    std::string comm;
  };
  struct Stack {
    std::vector<std::string> frames;  // what was timed, then its callers
    Weight weight;
  };
  struct Part {
    ThreadState state = ThreadState::Running;
    // What a wait is for, or else the innermost outside the kernel and the system's libraries. Empty without a stack.
    std::string function;
    std::string innermost;  // outside the kernel
    u64 time_ns = 0;
  };

  u64 least_ns = 0;
  Weight total;
  std::optional<ClockReference> clock;
  std::vector<Call> slowest;
  std::vector<Stack> stacks;
  std::vector<Part> parts;  // a moment in several nested calls counts once
  std::optional<Notice> left_out_of_parts;
};

// `profile` is that of the whole recording.
Result<SlowCalls> summarize_slow_calls(const Recording& recording, const Profile& profile);

}  // namespace prof
