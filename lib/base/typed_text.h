// Text as people type and save it, which is less regular than what the kernel prints.
#pragma once

#include <vector>

#include "base/result.h"

namespace prof {

// The items between commas and white space. None is empty.
std::vector<std::string_view> split_list(std::string_view text);

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Whether it starts with the byte order mark of UTF-16, in which some Windows programs save text.
bool is_utf16(std::string_view text);

// A file's text in UTF-8, without a byte order mark, and with "\n" in place of "\r\n" and "\r".
Result<std::string> read_text_file(const std::string& path);

}  // namespace prof
