// Where a variable may be in a binary. Only code has its mappings recorded, but a binary's data lies at a fixed
// distance above its code, so the nearest frame below an address says which binary to ask.
#pragma once

#include "process/chain.h"

namespace prof {

struct VariablePlace {
  Place code;
  u64 distance = 0;  // from `code` up to the variable

  // The same for one variable in every process, whichever frame led to it.
  u64 key() const { return code.offset + distance; }
};

inline std::optional<VariablePlace> place_of_variable(u64 address, std::span<const ChainFrame> frames,
                                                      const TaskState& task, const ImageTable& images) {
  u64 distance = u64{1} << 32;  // more than any binary spans
  const ChainFrame* nearest = nullptr;
  for (const ChainFrame& frame : frames) {
    const u64 instruction = frame.address - frame.is_return;
    if (frame.space != ChainFrame::Space::User || instruction >= address || address - instruction >= distance) continue;
    distance = address - instruction;
    nearest = &frame;
  }
  const Place code = nearest != nullptr ? nearest->place(task) : Place();
  if (images[code.image].kind != Image::Kind::File) return std::nullopt;
  return VariablePlace{code, distance};
}

}  // namespace prof
