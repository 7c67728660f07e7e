// The user stacks of threads that were waiting before the recording began, and so have left no sample.
//
// Registers, stack and a runtime's frames are read one after another, while the thread is free to wake. They belong
// together because the events are already on: a thread that has run before PresentThread::seen_ns has a record that
// says so, and readers then discard its stack.
#pragma once

#include "host/thread_wait.h"
#include "perfdata/wall_notes.h"
#include "pipeline/tracker.h"
#include "probes/saved_registers.h"
#include "unwind/unwinder.h"

namespace prof {

class WaitingStacks {
 public:
  // Once the events are on. Without `reader`, a thread has only the two registers that procfs gives.
  WaitingStacks(Tracker& tracker, Architecture architecture, const SavedRegisterReader* reader, const Roots& roots,
                clockid_t clock);

  bool has_all_registers() const { return !saved_.empty(); }
  // Sets the thread's chain, and when it was seen.
  void unwind(PresentThread& thread, const ThreadWait& wait);

 private:
  Unwound unwind_sample(PresentThread& thread, const Attr& attr, const Sample& sample);

  Tracker& tracker_;
  const Architecture architecture_;
  const Roots& roots_;
  const clockid_t clock_;
  Unwinder unwinder_;
  std::unordered_map<u32, SavedRegisters> saved_;  // by tid
};

}  // namespace prof
