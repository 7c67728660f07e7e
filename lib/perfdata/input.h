// The bytes of a recording. They are read, never mapped: a file cut while in use then gives an error instead of
// SIGBUS, and a large one does not count as the reader's memory.
#pragma once

#include "base/fd.h"

namespace prof {

// Its size is fixed when it is opened, though the file may still be growing.
class Input {
 public:
  // "-" is standard input. What cannot be read twice, such as a pipe, is first copied to a temporary file.
  static Result<Input> open(const std::string& path);

  u64 size() const { return size_; }
  // By the wall clock.
  u64 modified_ns() const { return modified_ns_; }
  // A recorder still holds it.
  bool being_written() const;
  // Fills the start of `buffer`, growing it if need be. Fewer than `size` bytes come back only at the end.
  Result<Bytes> read(u64 offset, u64 size, Buffer& buffer) const;

 private:
  Input(Fd fd, u64 size, u64 modified_ns) : fd_(std::move(fd)), size_(size), modified_ns_(modified_ns) {}

  Fd fd_;
  u64 size_;
  u64 modified_ns_;
};

// For walking forward through an Input in large reads.
class InputWindow {
 public:
  explicit InputWindow(const Input& input) : input_(input) {}

  // The bytes from `offset` on: at least `least` of them, unless the input ends first. Valid until the next call.
  Result<Bytes> from(u64 offset, size_t least);

 private:
  const Input& input_;
  Buffer buffer_;
  u64 start_ = 0;
  Bytes held_;
};

}  // namespace prof
