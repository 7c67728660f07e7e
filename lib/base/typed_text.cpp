#include "base/typed_text.h"

#include <absl/strings/str_replace.h>
#include <iconv.h>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

std::optional<std::string> utf16_to_utf8(std::string text) {
  std::string converted(text.size() / 2 * 3, '\0');
  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  char* in = text.data();
  char* out = converted.data();
  size_t unread = text.size();
  size_t room = converted.size();
  ::iconv(converter, &in, &unread, &out, &room);
  ::iconv_close(converter);
  if (unread != 0) return std::nullopt;
  converted.resize(converted.size() - room);
  return converted;
}

}  // namespace

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  for (const std::string_view piece : split(text, ',')) {
    for (const std::string_view word : split_words(piece)) items.push_back(word);
  }
  return items;
}

bool is_utf16(std::string_view text) { return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"); }

Result<std::string> read_text_file(const std::string& path) {
  std::string text = PROF_TRY(read_file(path));
  if (is_utf16(text)) {
    std::optional<std::string> converted = utf16_to_utf8(std::move(text));
    if (!converted)
      return fail(fmt::format("cannot read {} as the UTF-16 that it starts as", path), "save it as UTF-8");
    text = std::move(*converted);
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  return text;
}

}  // namespace prof
