// Where a recording goes. A new file keeps a temporary name until it is published, so a run that cannot start leaves
// the last recording alone.
#pragma once

#include "base/fd.h"

namespace prof {

class OutputFile {
 public:
  // "-" is standard output. It, a FIFO and a device are written in place.
  static Result<OutputFile> create(const std::string& path);
  OutputFile(OutputFile&& other) noexcept;
  // Removes a file that was never published.
  ~OutputFile();

  int fd() const { return fd_.get(); }
  // A stream is written front to back, once.
  bool is_stream() const { return stream_; }
  // Where the bytes are, or will be once published.
  const std::string& path() const { return path_; }

  // Waits until the bytes are on the disk.
  Status sync() const;

  // Takes the name, and keeps the file that had it as NAME.old. If that fails the recording stays under its
  // temporary name, which the error gives.
  Status publish();

 private:
  OutputFile(Fd fd, std::string path, std::string temporary, bool stream);

  Fd fd_;
  std::string path_;
  std::string temporary_;
  bool stream_;
};

}  // namespace prof
