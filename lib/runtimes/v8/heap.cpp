#include "runtimes/v8/heap.h"

#include "base/cursor.h"

namespace prof::v8 {
namespace {

// The bits of a string's type.
constexpr u32 kShape = 7, kSequential = 0, kCons = 1, kExternal = 2, kSliced = 3, kThin = 5;
constexpr u32 kOneByte = 8, kUncached = 16;

constexpr u64 kStringData = 16;
constexpr size_t kLongestText = 1024;

std::string utf8_of(std::u16string_view units) {
  std::string text;
  for (size_t at = 0; at < units.size(); ++at) {
    u32 point = units[at];
    if (point >> 10 == 0x36 && at + 1 < units.size() && units[at + 1] >> 10 == 0x37)
      point = 0x10000 + ((point & 0x3ff) << 10 | (units[++at] & 0x3ff));
    const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    text += static_cast<char>(more == 0 ? point : 0xff80U >> more | point >> 6 * more);
    for (int left = more; left-- > 0;) text += static_cast<char>(0x80 | (point >> 6 * left & 0x3f));
  }
  return text;
}

}  // namespace

void Heap::forget() {
  if (std::exchange(used_slots_, 0) != 0) heads_.clear();
}

bool Heap::read(u64 object, u64 offset, std::span<u8> into) {
  constexpr u64 kPageBytes = 4096;
  if (!is_object(object)) return false;
  const u64 start = object - 1;
  auto known = heads_.find(object);
  if (known == heads_.end() && offset < kHeadBytes) {
    if (used_slots_ == kMostHeads) forget();
    Head& head = slots_[used_slots_];
    head.size = std::min(kHeadBytes, kPageBytes - start % kPageBytes);  // the next page may not be mapped
    if (!memory.read(start, std::span(head.bytes).first(head.size))) head.size = 0;
    known = heads_.emplace(object, used_slots_++).first;
  }
  if (known != heads_.end()) {
    const Head& head = slots_[known->second];
    if (offset <= head.size && into.size() <= head.size - offset) {
      std::copy_n(head.bytes.data() + offset, into.size(), into.data());
      return true;
    }
  }
  return memory.read(start + offset, into);
}

u64 Heap::field(u64 object, u64 offset) {
  std::array<u8, 8> word{};
  return read(object, offset, word) ? load<u64>(word.data()) : 0;
}

u32 Heap::type_of(u64 object) { return type_of_map(field(object, 0)); }

u32 Heap::type_of_map(u64 map) {
  constexpr u32 kFirstJavaScriptType = 1024;
  if (!is_object(map)) return kNoType;
  if (const auto known = types_.find(map); known != types_.end()) return known->second;
  // The map of a map is its own.
  const u64 its_map = field(map, 0);
  if (!is_object(its_map) || field(its_map, 0) != its_map) return kNoType;
  const u32 type = static_cast<u16>(field(map, 8) >> 32);
  if (types_.size() == 4096) types_.clear();
  // The maps of V8's own objects never move.
  if (type < kFirstJavaScriptType) types_.emplace(map, type);
  return type;
}

std::optional<Buffer> Heap::bytes_of(u64 array, size_t most, u64 data) {
  const u64 length = field(array, kArrayLength);
  if (field(array, 0) == 0 || !is_small_integer(length) || length >> 32 > most) return std::nullopt;
  Buffer bytes(length >> 32);
  if (!read(array, data, bytes)) return std::nullopt;
  return bytes;
}

u64 Heap::element(u64 array, u64 index) {
  return index < field(array, kArrayLength) >> 32 ? field(array, kArrayData + index * 8) : 0;
}

std::optional<Heap::Characters> Heap::characters_of(u64 string) {
  const auto count = static_cast<u32>(field(string, 8) >> 32);
  u64 skipped = 0;
  for (int hops = 0; hops < 4; ++hops) {
    const u32 type = type_of(string);
    if (type >= 0x80) break;
    const u32 width = type & kOneByte ? 1 : 2;
    const u32 shape = type & kShape;
    if (shape == kSequential) return Characters{string - 1 + kStringData + skipped * width, count, width};
    if (shape == kExternal) {
      const u64 data = type & kUncached ? memory.read<u64>(field(string, 16) + 8).value_or(0) : field(string, 24);
      if (data == 0) break;
      return Characters{data + skipped * width, count, width};
    }
    if (shape == kSliced) {
      skipped += field(string, 24) >> 32;
    } else if (shape != kThin && (shape != kCons || field(field(string, 24), 8) >> 32 != 0)) {
      break;
    }
    string = field(string, 16);
  }
  return std::nullopt;
}

// `string` may hold the characters itself.
bool Heap::append_units(Characters characters, std::u16string& units, u64 string) {
  Buffer bytes(std::min<size_t>(characters.count, kLongestText - units.size()) * characters.width);
  const u64 offset = characters.address - (string - 1);
  if (string != 0 && offset == kStringData ? !read(string, offset, bytes) : !memory.read(characters.address, bytes))
    return false;
  for (size_t at = 0; at < bytes.size(); at += characters.width)
    units += characters.width == 1 ? char16_t{bytes[at]} : load<char16_t>(&bytes[at]);
  return true;
}

bool Heap::append_units(u64 string, std::u16string& units, int& pieces_left) {
  if (--pieces_left < 0) return false;
  if (const auto characters = characters_of(string)) return append_units(*characters, units, string);
  const u32 type = type_of(string);
  return type < 0x80 && (type & kShape) == kCons && append_units(field(string, 16), units, pieces_left) &&
         append_units(field(string, 24), units, pieces_left);
}

std::optional<std::string> Heap::text_of(Characters characters) {
  std::u16string units;
  return append_units(characters, units) ? std::optional(utf8_of(units)) : std::nullopt;
}

std::optional<std::string> Heap::text_of(u64 string) {
  const u64 map = field(string, 0);
  std::u16string units;
  int pieces_left = 64;
  if (!append_units(string, units, pieces_left)) return std::nullopt;
  forget(string);
  return field(string, 0) == map ? std::optional(utf8_of(units)) : std::nullopt;
}

}  // namespace prof::v8
