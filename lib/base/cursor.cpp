#include "base/cursor.h"

namespace prof {

void Encoder::bytes(Bytes bytes) { out_.insert(out_.end(), bytes.begin(), bytes.end()); }

void Encoder::padded_text(std::string_view text, size_t alignment) {
  bytes(as_bytes(text));
  zeros(round_up(text.size() + 1, alignment) - text.size());
}

void Encoder::varint(prof::u64 value) {
  for (; value >= 0x80; value >>= 7) u8(static_cast<prof::u8>(value | 0x80));
  u8(static_cast<prof::u8>(value));
}

void Encoder::text(std::string_view text) {
  varint(text.size());
  bytes(as_bytes(text));
}

}  // namespace prof
