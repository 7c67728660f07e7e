// Finds the file behind each executable mapping while that is still possible, identifies it, and holds it open, so
// that unwinding and naming use the very file that ran. An open file keeps its mount busy, so each is closed soon after
// the last process that maps it has gone.
#pragma once

#include <functional>

#include "host/root_directory.h"
#include "host/roots.h"
#include "process/process_model.h"
#include "records/sideband.h"
#include "symbols/debug_file.h"

namespace prof {

// A round lasts 0.4 s, and two bring the last samples of a process. The rest spares a build the reopening of its tools.
inline constexpr int kIdleRounds = 4;

// One thread at a time makes the changes. The const functions may be called from others meanwhile.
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

  // Once a round. Gives a test for the images whose files are about to be closed, or nothing if there are none.
  std::function<bool(const Image&)> find_idle(const ProcessModel& model);
  // As that call found.
  bool is_running(u32 pid) const;
  // Closes those files, unless they have been mapped again. Gives a test for the images that others must close too.
  std::function<bool(ImageId, const Image&)> close_idle();

  // This process's own root, guarded. Null without procfs.
  std::shared_ptr<const RootDirectory> host() const;
  // Of file systems that did not answer, since the last call.
  std::vector<Notice> take_notices() const;

  // The held file, if it still has the content that ran.
  std::optional<NamedElf> open(const Image& image) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
