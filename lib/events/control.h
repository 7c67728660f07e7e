// perf's --control protocol: another program starts and stops the events, a line at a time.
#pragma once

#include <functional>

#include "base/fd.h"

namespace prof {

class ControlChannel {
 public:
  // "fifo:CONTROL[,ACK]" or "fd:CONTROL[,ACK]".
  static Result<ControlChannel> open(std::string_view description);

  // To poll; negative once the other side has closed it.
  int fd() const { return control_.get(); }

  // Call when it is readable. Each whole command is acknowledged after `obey` has returned.
  Status read(const std::function<Status(std::string_view command)>& obey);

 private:
  Fd control_;
  Fd acknowledgements_;
  std::string partial_;
};

}  // namespace prof
