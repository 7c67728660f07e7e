// prof's own stored values: numbers as varints, and texts and lists after their lengths. A structure has one layout for
// writing and reading alike, `packed_fields(value, visit)` in namespace prof, which passes its members to `visit`.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/cursor.h"

namespace prof {

template <typename T, typename Plain>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Plain>;
template <typename T>
concept PackedNumber = std::is_integral_v<T> || std::is_enum_v<T>;

// A sized structure comes after its length, so that a reader skips members that were added at its end.
enum class Structures : bool { Bare, Sized };

struct Packer {
  Encoder out;
  Structures structures = Structures::Bare;

  void operator()(const auto&... values) { (put(values), ...); }

  void put(const PackedNumber auto& number) { out.varint(static_cast<u64>(number)); }
  void put(const std::string& text) { out.text(text); }
  void put(const std::optional<u64>& number) { out.varint(number ? *number + 1 : 0); }
  template <typename Key, typename Value, typename Order>
  void put(const std::map<Key, Value, Order>& items) {
    out.varint(items.size());
    for (const auto& [key, value] : items) (*this)(key, value);
  }
  template <typename Item>
  void put(const std::vector<Item>& items) {
    out.varint(items.size());
    for (const Item& item : items) put(item);
  }
  void put(const auto& structure) {
    if (structures == Structures::Bare) return packed_fields(structure, *this);
    Buffer content;
    packed_fields(structure, Packer{Encoder(content), structures});
    out.text(as_text(content));
  }
};

// Adds to the lists and maps that it is given. Whatever is malformed makes `in` overrun.
struct Unpacker {
  Cursor in;
  Structures structures = Structures::Bare;
  u64 longest_list = ~u64{0};

  void operator()(auto&... values) { (take(values), ...); }

  template <PackedNumber Number>
  void take(Number& number) {
    number = static_cast<Number>(in.varint());
  }
  void take(std::string& text) { text = in.text(); }
  void take(std::optional<u64>& number) {
    if (const u64 stored = in.varint()) number = stored - 1;
  }
  template <typename Key, typename Value, typename Order>
  void take(std::map<Key, Value, Order>& items) {
    Key key{};
    for (size_t left = in.count(longest_list); left > 0 && !in.overran(); --left) {
      take(key);
      take(items[key]);
    }
  }
  template <typename Item>
  void take(std::vector<Item>& items) {
    for (size_t left = in.count(longest_list); left > 0 && !in.overran(); --left) take(items.emplace_back());
  }
  void take(auto& structure) {
    if (structures == Structures::Bare) return packed_fields(structure, *this);
    Unpacker inner{Cursor(as_bytes(in.text())), structures, longest_list};
    packed_fields(structure, inner);
    if (inner.in.overran()) in.skip(in.remaining() + 1);
  }
};

}  // namespace prof
