// Move-only owners of a file descriptor and of a memory mapping.
#pragma once

#include <utility>

#include "base/result.h"
#include "base/types.h"

namespace prof {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    other.reset();
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset();

 private:
  int fd_ = -1;
};

class MemoryMap {
 public:
  // The arguments are mmap's.
  static Result<MemoryMap> map(size_t size, int protection, int flags, int fd = -1, u64 offset = 0);

  MemoryMap() = default;
  MemoryMap(MemoryMap&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MemoryMap& operator=(MemoryMap&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryMap();

  std::span<u8> bytes() const { return bytes_; }

 private:
  std::span<u8> bytes_;
};

size_t page_size();

}  // namespace prof
