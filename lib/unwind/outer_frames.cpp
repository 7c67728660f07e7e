#include "unwind/outer_frames.h"

namespace prof {
namespace {

constexpr size_t kMostKnownEndings = 1 << 16;

bool fits_mappings(const OuterFrames& frames, const TaskState& task) {
  for (size_t index = 0; index < std::max<size_t>(frames.count, 1); ++index) {
    if (task.user_place(frames.addresses[index] - 1) != frames.places[index]) return false;
  }
  return true;
}

}  // namespace

const std::optional<OuterFrames>& StackJoiner::look_up(u64 address, const TaskState& task) {
  Seen& seen = recent_[address * 0x9e3779b97f4a7c15 >> 58];
  const u64 changes = known_.changes.load(std::memory_order_relaxed);
  if (seen.address == address && seen.changes == changes && seen.memory_version == task.user->version) {
    return seen.frames;
  }
  seen = {address, changes, task.user->version};
  const std::lock_guard lock(known_.mutex);
  const auto found = known_.by_address.find(address);
  if (found != known_.by_address.end() && fits_mappings(found->second, task)) seen.frames = found->second;
  return seen.frames;
}

// The entry point's callee and that one's callee run once. A thread's root is not the entry point, and there the
// second function out is already the program's own, which anything may call.
bool StackJoiner::is_start_up(const OuterFrames& frames) {
  const Place root = frames.places[frames.count - 1];
  const bool starts_thread = frames.count == 2 && frames.places[0].image == root.image;
  if (!starts_thread &&
      !rules_.with_file(root.image, [&](FileRules& file) { return file.is_in_entry_function(root.offset); })) {
    return false;
  }
  return std::all_of(frames.places.begin(), frames.places.begin() + frames.count - 1, [&](const Place& place) {
    return rules_.with_file(place.image, [&](FileRules& file) { return file.cannot_return(place.offset); });
  });
}

bool StackJoiner::learn(std::span<const u64> frames, const TaskState& task) {
  const std::optional<OuterFrames>& known = look_up(frames[0], task);
  if (known && known->count == 0) return false;
  if (known &&
      std::equal(frames.begin(), frames.end(), known->addresses.begin(), known->addresses.begin() + known->count)) {
    return true;
  }
  const bool is_short = frames.size() > 1 && frames.size() <= kMostOuterFrames &&
                        std::none_of(frames.begin(), frames.end(), is_context_marker);
  if (!known && !is_short) return false;

  OuterFrames learnt{.count = known ? 1 : frames.size()};
  for (size_t index = 0; index < learnt.count; ++index) {
    learnt.addresses[index] = frames[index];
    learnt.places[index] = task.user_place(frames[index] - 1);
  }
  if (known || !is_start_up(learnt)) learnt.count = 0;

  const std::lock_guard lock(known_.mutex);
  if (known_.by_address.size() >= kMostKnownEndings) known_.by_address.clear();
  known_.by_address[frames[0]] = learnt;
  ++known_.changes;
  return learnt.count != 0;
}

std::span<const u64> StackJoiner::callers_of(u64 address, const TaskState& task) {
  const std::optional<OuterFrames>& known = look_up(address, task);
  if (!known || known->count == 0) return {};
  return std::span(known->addresses).subspan(1, known->count - 1);
}

}  // namespace prof
