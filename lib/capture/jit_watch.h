// Finds the perf-PID.map and jitdump files of the processes being recorded, and keeps hold of them.
#pragma once

#include <ctime>
#include <functional>
#include <map>

#include "capture/binary_keeper.h"
#include "process/image_table.h"
#include "symbols/jit_code.h"

namespace prof {

// The offsets that samples hold in each image, ascending.
using UsedPlaces = std::map<ImageId, std::vector<u64>>;

// One thread uses it.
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

  // The content of a Jit attachment: what the files say of the code at the anonymous addresses in `used`. Empty if
  // there is nothing to store.
  Buffer collect(const ImageTable& images, const UsedPlaces& used);
  JitCode read(const JitAddresses& sampled);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
