#include "runtimes/python/objects.h"

namespace prof::python {
namespace {

void append_character(u32 character, std::string& text) {
  const bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff;
  if (character < 0x80 || is_escaped_byte) return text.push_back(static_cast<char>(character));
  const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80U >> following | character >> 6 * following));
  for (int rest = following - 1; rest >= 0; --rest) {
    text.push_back(static_cast<char>(0x80 | (character >> 6 * rest & 0x3f)));
  }
}

// Six bits to a byte, and the sign in the lowest bit.
u32 read_line_change(Cursor& in) {
  u32 value = 0;
  for (int shift = 0; shift < 32; shift += 6) {
    const u8 byte = in.u8();
    value |= (byte & 63U) << shift;
    if (!(byte & 64)) break;
  }
  return value & 1 ? -(value >> 1) : value >> 1;
}

}  // namespace

std::optional<std::string> read_string(const Layout& layout, const TargetMemory& memory, u64 address, size_t most) {
  const auto length = memory.read<u64>(address + layout.string_length);
  const auto state = memory.read<u32>(address + layout.string_state);
  if (!length || !state || *length >> 32 != 0) return std::nullopt;
  const u32 flags = *state >> (layout.is_free_threaded && layout.minor >= 14 ? 8 : 2);
  const size_t width = flags & 7;
  const bool is_compact = flags & 8;
  const bool is_ascii = flags & 16;
  if (width != 1 && (is_ascii || (width != 2 && width != 4))) return std::nullopt;

  u64 data = address + layout.string_ascii_data;
  if (!is_compact || !is_ascii) data += layout.minor >= 12 ? 16 : 24;
  if (!is_compact) data = memory.read<u64>(data).value_or(0);
  Buffer bytes(std::min<u64>(*length, most) * width);
  if (!memory.read(data, bytes)) return std::nullopt;
  std::string text;
  for (Cursor in(bytes); in.remaining() != 0;) {
    const u32 character = width == 1 ? in.u8() : width == 2 ? in.u16() : in.u32();
    if (character > (is_ascii ? 0x7f : 0x10ffff)) return std::nullopt;
    append_character(character, text);
  }
  return text;
}

// The formats are described in CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
LineTable::LineTable(u32 minor, Bytes encoded, u32 first_line) {
  Cursor in(encoded);
  u32 line = first_line;
  while (minor <= 10 && in.remaining() >= 2) {
    const u8 size = in.u8();
    const auto change = in.read<std::int8_t>();
    if (minor == 9) add(size, line);
    if (minor == 9 || change != -128) line += static_cast<u32>(i32{change});
    if (minor == 10) add(size, line);
  }
  if (minor == 9) add(1U << 30, line);
  while (minor >= 11 && in.remaining() != 0) {
    const u8 head = in.u8();
    if (!(head & 0x80)) continue;  // the columns of the entry before
    const u32 form = head >> 3 & 15;
    if (form == 13 || form == 14) line += read_line_change(in);
    if (form == 11 || form == 12) line += form - 10;
    add(((head & 7U) + 1) * 2, line);
  }
  runs_.shrink_to_fit();
}

void LineTable::add(u32 size, u32 line) {
  if (size == 0) return;
  if (runs_.empty() || runs_.back().line != line) runs_.push_back({runs_.empty() ? 0 : runs_.back().end, line});
  runs_.back().end += size;
}

std::optional<u32> LineTable::line_at(u32 offset) const {
  const auto run = std::ranges::upper_bound(runs_, offset, {}, &Run::end);
  return run == runs_.end() ? std::nullopt : std::optional(run->line);
}

}  // namespace prof::python
