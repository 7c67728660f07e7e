// Where a recording goes. A new file keeps a hidden name until it is published, so a run that cannot start leaves
// the last recording alone.
#pragma once

#include <memory>
#include <optional>

#include "base/fd.h"

namespace prof {

class OutputFile {
 public:
  // "-" is standard output. It, a FIFO and a device are written in place. Fails with EBUSY while another recorder has
  // the name, which is from that one's create() until its end.
  static Result<OutputFile> create(const std::string& path);
  // An empty file that the caller has opened, and gives the name `path` to.
  static OutputFile adopt(Fd file, std::string path);
  OutputFile(OutputFile&& other) noexcept;
  // Removes a file that was never published.
  ~OutputFile();

  int fd() const { return fd_; }
  // A stream is written front to back, once.
  bool is_stream() const { return stream_; }
  // Where the bytes are, or will be once published.
  const std::string& path() const { return path_; }

  // Waits until the bytes are on the disk.
  Status sync() const;

  // Takes the name, and keeps the file that had it as NAME.old. If that fails the recording stays under its
  // hidden name, which the error gives.
  Status publish();

  // After the last write to a published file, which others may have moved or removed meanwhile. It writes a removed
  // one again, and says so. Afterwards path() is true. Fails if the recording is lost, and also if it had to take
  // another name, since whatever reads the first would get the wrong file.
  Result<std::optional<Notice>> confirm();

 private:
  struct State;
  OutputFile(std::unique_ptr<State> state, std::string path);

  std::unique_ptr<State> state_;
  std::string path_;
  int fd_;
  bool stream_;
};

}  // namespace prof
