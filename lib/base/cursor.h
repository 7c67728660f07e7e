// Reading and writing binary layouts. All foreign bytes are read through a Cursor.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/types.h"

namespace prof {

// 64-bit words at any alignment: a compressed stream does not keep records aligned.
class Words {
 public:
  Words() = default;
  explicit Words(Bytes bytes) : bytes_(bytes) {}
  explicit Words(std::span<const u64> words) : bytes_(reinterpret_cast<const u8*>(words.data()), words.size_bytes()) {}

  size_t size() const { return bytes_.size() / 8; }
  bool empty() const { return bytes_.empty(); }
  u64 operator[](size_t index) const { return load<u64>(bytes_.data() + index * 8); }
  Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
};

// Reading past the end gives zeros and empty views, and is remembered, so a parser checks once, at its end.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(bytes) {}

  template <typename T>
  T read() {
    return has(sizeof(T)) ? load<T>(advance(sizeof(T))) : T{};
  }
  prof::u8 u8() { return read<prof::u8>(); }
  prof::u16 u16() { return read<prof::u16>(); }
  prof::u32 u32() { return read<prof::u32>(); }
  prof::u64 u64() { return read<prof::u64>(); }
  prof::i32 i32() { return read<prof::i32>(); }

  Bytes bytes(prof::u64 size) { return has(size) ? Bytes(advance(size), size) : Bytes(); }
  // `count` items of `size` bytes each; a product that would overflow is an overrun.
  Bytes array(prof::u64 count, prof::u64 size) {
    prof::u64 total = 0;
    return bytes(__builtin_mul_overflow(count, size, &total) ? ~prof::u64{0} : total);
  }
  Words words(prof::u64 count) { return Words(array(count, 8)); }
  void skip(prof::u64 size) { bytes(size); }
  Bytes rest() { return bytes(remaining()); }

  // A field of `size` bytes, cut at its first NUL.
  std::string_view padded_text(prof::u64 size) {
    const std::string_view text = as_text(bytes(size));
    return text.substr(0, text.find('\0'));
  }
  // Text up to a NUL, which is consumed.
  std::string_view c_string() {
    const size_t length = as_text(bytes_.subspan(offset_)).find('\0');
    return padded_text(length == std::string_view::npos ? remaining() + 1 : length + 1);
  }
  // The counterparts of Encoder::varint and Encoder::text.
  prof::u64 varint() {
    prof::u64 value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const prof::u8 byte = u8();
      value |= prof::u64{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    return value;
  }
  std::string_view text() { return as_text(bytes(varint())); }
  // The length of a list whose items each take at least a byte. One that cannot fit, or is over `most`, is an overrun.
  size_t count(prof::u64 most = ~prof::u64{0}) {
    const prof::u64 items = varint();
    return has(items <= most ? items : ~prof::u64{0}) ? items : 0;
  }

  size_t offset() const { return offset_; }
  size_t remaining() const { return bytes_.size() - offset_; }
  bool overran() const { return overran_; }

 private:
  bool has(prof::u64 size) {
    if (size <= remaining()) [[likely]] {
      return true;
    }
    overran_ = true;
    offset_ = bytes_.size();
    return false;
  }
  const prof::u8* advance(size_t size) {
    offset_ += size;
    return bytes_.data() + offset_ - size;
  }

  Bytes bytes_;
  size_t offset_ = 0;
  bool overran_ = false;
};

// Appends to a buffer, in this machine's byte order.
class Encoder {
 public:
  explicit Encoder(Buffer& out) : out_(out) {}

  void bytes(Bytes bytes);
  void u8(prof::u8 value) { out_.push_back(value); }
  void u16(prof::u16 value) { bytes(bytes_of(value)); }
  void u32(prof::u32 value) { bytes(bytes_of(value)); }
  void u64(prof::u64 value) { bytes(bytes_of(value)); }
  void i32(prof::i32 value) { bytes(bytes_of(value)); }
  void zeros(size_t count) { out_.resize(out_.size() + count); }
  // The text and at least one NUL, to a multiple of `alignment`.
  void padded_text(std::string_view text, size_t alignment);
  // Unsigned LEB128.
  void varint(prof::u64 value);
  // A varint length, then the bytes.
  void text(std::string_view text);

  size_t size() const { return out_.size(); }

 private:
  Buffer& out_;
};

}  // namespace prof
