#include "base/sink.h"

#include "base/file.h"

namespace prof {

constexpr size_t kBufferBytes = 64 << 10;

void Sink::write(std::string_view text) {
  if (fd_ >= 0 && buffer_.size() + text.size() > kBufferBytes) {
    drain();
    if (text.size() > kBufferBytes) {
      if (status_) status_ = write_all(fd_, as_bytes(text));
      return;
    }
  }
  buffer_ += text;
}

void Sink::drain() {
  if (fd_ < 0) return;
  if (status_) status_ = write_all(fd_, as_bytes(buffer_));
  buffer_.clear();
}

Status Sink::flush() {
  drain();
  return status_;
}

}  // namespace prof
