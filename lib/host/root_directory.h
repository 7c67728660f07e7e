// A directory that stands for "/", such as a container's. No path or symbolic link leads out of it.
#pragma once

#include "base/fd.h"

namespace prof {

class RootDirectory {
 public:
  // "/proc/PID/root", "/", or a directory given to --symfs.
  static Result<RootDirectory> open(const std::string& path);

  // For reading. Anything but a regular file is refused without being opened.
  Result<Fd> open_regular(std::string_view path) const;

 private:
  Fd directory_;
};

}  // namespace prof
