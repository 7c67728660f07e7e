// A directory that only this user can change, and that no other agent is using.
#pragma once

#include <functional>

#include "base/fd.h"

namespace prof {

class PrivateFolder {
 public:
  // Makes the directory if need be. One that exists is closed to others only if all its names are `is_own`, since
  // nobody else can then need it. Otherwise it is refused if others can write to it.
  static Result<PrivateFolder> take(const std::string& path, const std::function<bool(std::string_view)>& is_own,
                                    const std::function<void(const Notice&)>& tell);

  int fd() const { return directory_.get(); }
  // False once the directory or its lock has been removed, moved or replaced.
  bool is_in_place() const;

 private:
  PrivateFolder(std::string path, Fd directory, Fd lock)
      : path_(std::move(path)), directory_(std::move(directory)), lock_(std::move(lock)) {}

  std::string path_;
  Fd directory_;
  Fd lock_;
};

}  // namespace prof
