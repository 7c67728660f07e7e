// Splitting, parsing and safely showing text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace prof {

std::string_view trim(std::string_view text);
// Keeps empty pieces: "a,,b" has three, and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);
// The pieces between runs of white space.
std::vector<std::string_view> split_words(std::string_view text);
std::string join(std::span<const std::string> pieces, std::string_view separator);
std::string_view base_name(std::string_view path);

// The whole text must be the number. Base 0 takes decimal, or hexadecimal after "0x"; base 16 allows the "0x".
std::optional<u64> parse_u64(std::string_view text, int base = 10);
std::optional<i64> parse_i64(std::string_view text);
// Finite values only.
std::optional<double> parse_double(std::string_view text);

std::string to_hex(Bytes bytes);

// Makes a name that a profiled program chose safe to show: control characters (C0, DEL, C1 and the marks that
// reorder text) and bytes that are not UTF-8 become \xNN.
std::string printable(std::string_view text);
// Escapes only the bytes that are not UTF-8, for formats that can quote control characters themselves.
std::string valid_utf8(std::string_view text);

// The candidate that `name` is most likely a slip for, if any is near enough.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> candidates);

}  // namespace prof
