// The file named by -o. It is opened early, so that a bad path stops the run, but changed only once the run is on.
#pragma once

#include "base/fd.h"

namespace prof {

class ResultsFile {
 public:
  static Result<ResultsFile> open(std::string path, bool append);
  ResultsFile(ResultsFile&&) = default;
  // Removes a file that open() made and nothing began.
  ~ResultsFile();

  // Empties the file, unless appending.
  Status begin();
  int fd() const { return fd_.get(); }
  // Some file systems report a failed write only here.
  Status close();

 private:
  ResultsFile(std::string path, Fd fd, bool append, bool unused)
      : path_(std::move(path)), fd_(std::move(fd)), append_(append), unused_(unused) {}

  std::string path_;
  Fd fd_;
  bool append_;
  bool unused_;
};

}  // namespace prof
