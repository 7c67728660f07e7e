// A stage of the recording pipeline. Each is used by one thread, and hands what it makes to the next.
#pragma once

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

}  // namespace prof
