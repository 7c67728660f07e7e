// Where lib/ writes its output. It never chooses a descriptor itself.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace prof {

// Buffers text for a descriptor or, without one, collects it. The first failed write is kept and ends all output.
class Sink {
 public:
  Sink() = default;
  explicit Sink(int fd) : fd_(fd) {}  // not owned
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  ~Sink() { drain(); }

  void write(std::string_view text);
  template <typename... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    write(fmt::format(format, std::forward<Args>(args)...));
  }

  // A long view checks this to stop early when its reader has gone.
  bool failed() const { return !status_; }
  // The error's errno is EPIPE when the reader closed the pipe.
  Status flush();
  // What a sink without a descriptor has collected.
  const std::string& text() const { return buffer_; }

 private:
  void drain();

  int fd_ = -1;
  std::string buffer_;
  Status status_;
};

}  // namespace prof
