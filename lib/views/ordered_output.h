// Text that several threads produce and that reaches a sink in order, in bounded memory however long it is.
#pragma once

#include <functional>

#include "base/sink.h"
#include "base/types.h"

namespace prof {

class PartSequencer;

// One part of the output, while it is being produced.
class TextPart {
 public:
  std::string text;

  // Call this often. It may pass `text` on and empty it, or wait for earlier parts. False means that the sink has
  // failed and the producer should stop.
  bool pace() { return text.size() < next_look_ || hand_over(); }

 private:
  friend class PartSequencer;
  explicit TextPart(PartSequencer& sequencer) : sequencer_(sequencer) {}
  bool hand_over();

  PartSequencer& sequencer_;
  size_t index_ = 0;
  size_t next_look_ = 0;
};

void write_in_order(Sink& out, size_t parts, const std::function<void(size_t index, TextPart& part)>& produce);

}  // namespace prof
