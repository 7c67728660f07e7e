// Finds the file behind each executable mapping while that is still possible, identifies it, and holds it open, so
// that unwinding and naming use the very file that ran.
#pragma once

#include "host/root_directory.h"
#include "host/roots.h"
#include "process/image.h"
#include "records/sideband.h"
#include "symbols/debug_file.h"

namespace prof {

// One thread makes the changes. `open` may be called from others meanwhile.
class BinaryKeeper {
 public:
  explicit BinaryKeeper(Roots roots);
  ~BinaryKeeper();

  // Records come as soon as they are drained, and so not always in the order of their times.
  // `age_ns` is how long ago the mapping was made; none for one that was there before the recording.
  // Gives the record the file's build-id, or else its content hash, which is kUnidentifiedFile when the file cannot be
  // found. The views stay valid until the next call.
  void identify(MapRecord& record, std::optional<u64> age_ns);
  // Forks, execs and exits, for knowing whose root directory is whose.
  void observe(const Sideband& record);

  // The process's root directory, or its nearest known ancestor's. It is known for a moment after the process exits,
  // and lasts while the caller holds it. Null if unknown.
  std::shared_ptr<const RootDirectory> root_of(u32 pid);

  // Closes the files of all other images, unless they have been mapped since the last call.
  void keep_only(std::span<const Image* const> images);

  // The held file, if it still has the content that ran.
  std::optional<NamedElf> open(const Image& image) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
