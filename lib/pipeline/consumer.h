// A stage of the recording pipeline. Each is used by one thread, and hands what it makes to the next.
#pragma once

#include <memory>

#include "base/result.h"
#include "base/types.h"

namespace prof {

class RecordConsumer {
 public:
  virtual ~RecordConsumer() = default;
  // Whole records, valid during the call. The side band's come in the order of time, but for those that prof makes up.
  virtual Status consume(Bytes records) = 0;
  // Passes on whatever is being held back.
  virtual Status flush() = 0;
};

// One that is not the last.
struct PassingStage : RecordConsumer {
  explicit PassingStage(std::unique_ptr<RecordConsumer> following) : next(std::move(following)) {}
  Status flush() override { return next->flush(); }

  const std::unique_ptr<RecordConsumer> next;
};

}  // namespace prof
