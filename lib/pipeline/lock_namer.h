// Names the futexes that threads wait for after the variables that hold them, while their binaries are still open.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <mutex>

#include "perfdata/attachment.h"
#include "process/variable_place.h"
#include "symbols/symbolizer.h"

namespace prof {

// Any thread may call it.
class LockNamer {
 public:
  // `frames` are those of the thread that waits.
  void note(u64 address, std::span<const ChainFrame> frames, const TaskState& task, const ImageTable& images);
  // The names of those that have been noted since the last call. It reads symbol tables, which is slow.
  std::vector<Attachment> name_new(const Symbolizer& symbolizer);

 private:
  struct Unnamed {
    Image image;
    std::vector<VariablePlace> places;
  };

  std::mutex mutex_;
  absl::flat_hash_set<std::pair<ImageId, u64>> noted_;
  std::map<ImageId, Unnamed> unnamed_;
};

}  // namespace prof
