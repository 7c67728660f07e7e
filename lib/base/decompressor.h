// Undoes gzip, zlib, zstd or xz, a piece at a time.
#pragma once

#include <memory>

#include "base/result.h"
#include "base/types.h"

namespace prof {

// zstd's level 22 needs this, and xz -9 half of it.
inline constexpr int kWindowLogLimit = 27;
inline constexpr u64 kWindowLimit = u64{1} << kWindowLogLimit;

class Decompressor {
 public:
  enum class Format : u8 { Gzip, Zlib, Xz, Zstd };
  enum class State : u8 {
    Inside,   // a stream
    Between,  // streams: the data may end here
    Corrupt,
    WindowTooLarge
  };

  static std::unique_ptr<Decompressor> of(Format format);
  // Null unless `head` starts in one of the formats.
  static std::unique_ptr<Decompressor> for_file(Bytes head);
  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  virtual std::string_view name() const = 0;
  // Drops what it has read from the front of `in`, and what it has filled from the front of `room`.
  virtual State step(Bytes& in, std::span<u8>& room) = 0;
};

// The original's time in Unix seconds, where the format keeps it; otherwise 0.
u64 time_before_compression(Bytes head);

}  // namespace prof
