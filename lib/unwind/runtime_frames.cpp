#include "unwind/runtime_frames.h"

#include <algorithm>

namespace prof {

Unwound RuntimeFrames::add(std::span<RuntimeProcess* const> runtimes, const RuntimeSample& sample,
                           std::span<const FramePointers> pointers, Unwound unwound, std::vector<u64>& chain) {
  constexpr u64 kMarker = PERF_CONTEXT_USER;
  const auto user = std::ranges::find(chain, kMarker);
  std::vector<WalkedFrame>& frames = stack_.frames;
  frames.clear();
  for (auto index = static_cast<size_t>(user - chain.begin()); index < chain.size(); ++index) {
    if (is_context_marker(chain[index])) continue;
    const FramePointers at = index < pointers.size() ? pointers[index] : FramePointers();
    frames.push_back({chain[index], at.sp, at.fp, chain[index - 1] != kMarker});
  }
  if (frames.empty()) return unwound;
  stack_.end = unwound.end;
  stack_.bytes_needed = unwound.bytes_needed;
  for (RuntimeProcess* runtime : runtimes) runtime->add_frames(sample, stack_);

  chain.erase(user, chain.end());
  u32 hidden = 0;  // of the frames just before
  const auto put_source = [&](SourceAddress source) {
    source.hidden = std::exchange(hidden, 0);
    chain.push_back(source.word());
  };
  for (const WalkedFrame& frame : frames) {
    if (SourceAddress::is_one(frame.address)) {
      put_source(SourceAddress::from_word(frame.address));
      continue;
    }
    if (hidden == SourceAddress::kMostHidden || (hidden != 0 && !frame.hidden)) put_source({});
    if (!frame.is_return) chain.push_back(kMarker);
    chain.push_back(frame.address);
    hidden += frame.hidden ? 1 : 0;
  }
  if (hidden != 0) put_source({});
  unwound.end = stack_.end;
  unwound.bytes_needed = stack_.bytes_needed;
  return unwound;
}

}  // namespace prof
