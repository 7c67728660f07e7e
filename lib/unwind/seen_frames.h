// The instructions of generated code that are known to run inside a frame.
//
// A return address on top of the stack is the caller's if the function has no frame, and is left over in an unused slot
// if it has one. Registers and stack can be the same in both cases, and the code is not at hand. But an instruction has
// a frame either always or never, so a sample of it with something else on top settles the matter for the later ones.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "unwind/registers.h"

namespace prof {

// Runtimes reuse addresses without notice, so what was learnt holds only for a frame that looks the same.
struct FrameShape {
  u64 size = 0;                      // from sp to the frame record
  std::array<u64, 2> first_words{};  // below the record, where V8 keeps the function and its context
  bool operator==(const FrameShape&) const = default;
};

// Empty if the frame has no more than its first words, or they are beyond the copy.
std::optional<FrameShape> read_frame_shape(u64 sp, u64 fp, StackCopy& stack);

// Shared by the threads.
class SeenFrames {
 public:
  void learn(Place instruction, const FrameShape& shape);
  bool has(Place instruction, const FrameShape& shape);

 private:
  std::mutex mutex_;
  absl::flat_hash_map<std::pair<ImageId, u64>, FrameShape> latest_;
};

}  // namespace prof
