#include "unwind/seen_frames.h"

namespace prof {

std::optional<FrameShape> read_frame_shape(u64 sp, u64 fp, StackCopy& stack) {
  FrameShape shape{.size = fp - sp};
  if (fp < sp || shape.size <= sizeof shape.first_words) return std::nullopt;
  if (!stack.read(fp - 8, shape.first_words[0]) || !stack.read(fp - 16, shape.first_words[1])) return std::nullopt;
  return shape;
}

void SeenFrames::learn(Place instruction, const FrameShape& shape) {
  constexpr size_t kMostInstructions = 50'000;
  const std::lock_guard lock(mutex_);
  if (latest_.size() == kMostInstructions) latest_.clear();
  latest_[{instruction.image, instruction.offset}] = shape;
}

bool SeenFrames::has(Place instruction, const FrameShape& shape) {
  const std::lock_guard lock(mutex_);
  const auto found = latest_.find({instruction.image, instruction.offset});
  return found != latest_.end() && found->second == shape;
}

}  // namespace prof
