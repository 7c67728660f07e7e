// Numbers and names in columns of a least width, counted in bytes as printf counts. Quick enough for every sample.
#pragma once

#include <array>
#include <charconv>
#include <string>

#include "base/types.h"

namespace prof {

inline void append_right(std::string& out, std::string_view text, size_t width, char fill = ' ') {
  if (text.size() < width) out.append(width - text.size(), fill);
  out += text;
}

// Fills out what has been appended since `start`.
inline void pad_from(std::string& out, size_t start, size_t width) {
  if (out.size() < start + width) out.resize(start + width, ' ');
}

template <int Base = 10, typename Number>
void append_digits(std::string& out, Number number, size_t width = 0, char fill = ' ') {
  std::array<char, 24> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number, Base).ptr;
  append_right(out, {digits.data(), static_cast<size_t>(end - digits.data())}, width, fill);
}

}  // namespace prof
