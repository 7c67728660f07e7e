// The bytes of a recording. They are read, never mapped: a file cut while in use then gives an error instead of
// SIGBUS, and a large one does not count as the reader's memory.
#pragma once

#include "base/fd.h"
#include "perfdata/read_progress.h"

namespace prof {

// Its size is fixed when it is opened, though the file may still be growing.
class Input {
 public:
  // A file. Those of a directory are laid end to end, the one with the header first.
  struct Part {
    std::string name;  // within the directory
    u64 start = 0;
    u64 end = 0;
    Fd fd;
    u64 skipped = 0;  // messages ahead of the recording
  };

  // "-" is standard input. A pipe or a compressed file is first copied to a temporary file.
  static Result<Input> open(const std::string& path);

  u64 size() const { return size_; }
  // Before decompression.
  u64 stored_size() const { return stored_size_; }
  const std::vector<Part>& parts() const { return parts_; }
  // How many data.N files there are, empty ones too.
  size_t thread_files() const { return thread_files_; }
  // To its compression, or to its directory.
  const std::vector<Notice>& damage() const { return damage_; }
  // By the wall clock; of the original, not of a temporary copy.
  u64 modified_ns() const { return modified_ns_; }
  // A recorder still holds it.
  bool being_written() const;
  // From now on, reads note how far they have got. `progress` must outlive them.
  void report_to(ReadProgress& progress) { progress_ = &progress; }
  // Fills the start of `buffer`, growing it if need be. Fewer than `size` bytes come back only at the end.
  Result<Bytes> read(u64 offset, u64 size, Buffer& buffer) const;

 private:
  Input() = default;
  Status add_directory(int directory);
  Status add_file(Fd fd, std::string name);

  std::vector<Part> parts_;
  std::vector<Notice> damage_;
  size_t thread_files_ = 0;
  u64 size_ = 0;
  u64 stored_size_ = 0;
  u64 modified_ns_ = 0;
  ReadProgress* progress_ = nullptr;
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
