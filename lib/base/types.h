// The fixed-width vocabulary of the kernel's interfaces, and views of raw bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace prof {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using std::size_t;

using Bytes = std::span<const u8>;
using Buffer = std::vector<u8>;

inline constexpr u64 kNsPerMs = 1'000'000;
inline constexpr u64 kNsPerSecond = 1'000'000'000;

inline Bytes as_bytes(std::string_view text) { return {reinterpret_cast<const u8*>(text.data()), text.size()}; }
inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

template <typename T>
Bytes bytes_of(const T& value) {
  return {reinterpret_cast<const u8*>(&value), sizeof value};
}

// Reads or writes a value at any alignment.
template <typename T>
T load(const u8* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void store(u8* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

constexpr u64 round_up(u64 value, u64 multiple) { return (value + multiple - 1) / multiple * multiple; }

}  // namespace prof
