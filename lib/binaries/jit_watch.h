// Finds the perf-PID.map and jitdump files of the processes being recorded, and keeps hold of them.
#pragma once

#include <ctime>
#include <functional>

#include "binaries/binary_keeper.h"
#include "binaries/sampled_places.h"

namespace prof {

// One thread at a time uses it.
class JitWatch {
 public:
  // `keeper` must outlive it. `clock` is that of the records' times.
  JitWatch(BinaryKeeper& keeper, Roots roots, clockid_t clock);
  ~JitWatch();

  // Every side-band record, after the keeper has had it.
  void observe(const Sideband& record);
  // A few times a second.
  void poll();
  void keep_only(const std::function<bool(u32 pid)>& wanted);

  // Once a round, after the keeper has looked for idle files.
  void close_idle(const std::function<JitAddresses()>& sampled);

  // Gives a function that reads what the files say of the code at these addresses. Any thread may call that, once.
  std::function<JitCode()> prepare(const JitAddresses& sampled);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
