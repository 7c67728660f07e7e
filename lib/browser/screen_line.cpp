#include "browser/screen_line.h"

#include <langinfo.h>

#include <algorithm>
#include <cwchar>

namespace prof {
namespace {

bool locale_is_utf8() { return std::string_view(::nl_langinfo(CODESET)) == "UTF-8"; }

struct Character {
  std::string text;
  size_t columns = 1;
};

// Terminals disagree about characters without a width of their own, so those are escaped too.
std::vector<Character> characters_of(std::string_view text) {
  const bool utf8 = locale_is_utf8();
  std::vector<Character> characters;
  characters.reserve(text.size());
  while (!text.empty()) {
    const auto byte = static_cast<u8>(text[0]);
    size_t size = 1;
    int columns = byte >= ' ' && byte < 0x7f ? 1 : 0;
    if (byte > 0x7f && utf8) {
      wchar_t wide = 0;
      std::mbstate_t state{};
      const size_t read = std::mbrtowc(&wide, text.data(), text.size(), &state);
      if (read <= text.size()) std::tie(size, columns) = std::pair(read, ::wcwidth(wide));
    }
    if (columns > 0) {
      characters.push_back({std::string(text.substr(0, size)), static_cast<size_t>(columns)});
    } else {
      for (const char raw : text.substr(0, size)) {
        for (const char letter : fmt::format("\\x{:02x}", static_cast<u8>(raw))) characters.push_back({{letter}});
      }
    }
    text.remove_prefix(size);
  }
  return characters;
}

size_t columns_in(std::span<const Character> characters) {
  size_t columns = 0;
  for (const Character& character : characters) columns += character.columns;
  return columns;
}

// Keeps up to `tail` columns of the end of what does not fit.
Character shortened(std::span<const Character> characters, size_t width, size_t tail) {
  const bool fits = columns_in(characters) <= width;
  if (!fits && width == 0) return {"", 0};
  Character end{"", 0};
  if (!fits) {
    for (; end.columns + characters.back().columns <= tail; characters = characters.first(characters.size() - 1))
      end = {characters.back().text + end.text, end.columns + characters.back().columns};
    end = {std::string(glyph("…", "~")) + end.text, end.columns + 1};
  }
  Character whole{"", end.columns};
  for (const Character& character : characters) {
    if (whole.columns + character.columns > width) break;
    whole.text += character.text;
    whole.columns += character.columns;
  }
  whole.text += end.text;
  return whole;
}

}  // namespace

std::string_view glyph(std::string_view unicode, std::string_view ascii) { return locale_is_utf8() ? unicode : ascii; }

size_t columns_of(std::string_view text) {
  const bool plain = std::all_of(text.begin(), text.end(), [](char byte) { return byte >= ' ' && byte <= '~'; });
  return plain ? text.size() : columns_in(characters_of(text));
}

std::vector<std::string> wrap_text(std::string_view text, size_t width) {
  std::vector<std::string> wrapped(1);
  size_t used = 0;
  for (const Character& character : characters_of(text)) {
    if (used > 0 && used + character.columns > width) {
      std::string word;
      if (const size_t space = wrapped.back().rfind(' '); character.text != " " && space != std::string::npos) {
        word = wrapped.back().substr(space + 1);
        wrapped.back().resize(space);
      }
      used = columns_of(word);
      wrapped.push_back(std::move(word));
      if (character.text == " ") continue;
    }
    wrapped.back() += character.text;
    used += character.columns;
  }
  return wrapped;
}

ScreenLine& ScreenLine::add(std::string_view text, Ink ink) {
  Character shown = shortened(characters_of(text), room(), 0);
  used_ += shown.columns;
  runs_.push_back({std::move(shown.text), ink});
  return *this;
}

ScreenLine& ScreenLine::add_cell(std::string_view text, size_t width, Ink ink) {
  constexpr size_t kLeastWithTail = 24;
  width = std::min(width, room());
  Character shown = shortened(characters_of(text), width, width < kLeastWithTail ? 0 : width / 3);
  used_ += width;
  runs_.push_back({std::move(shown.text.append(width - shown.columns, ' ')), ink});
  return *this;
}

ScreenLine& ScreenLine::add_right(std::string_view text, size_t width, Ink ink) {
  return pad_to(used_ + width - std::min(width, columns_of(text)), ink).add(text, ink);
}

ScreenLine& ScreenLine::add_share(u64 part, u64 whole, size_t width) {
  const double share = whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  return add_right(share_text(part, whole), width, share >= 0.05 ? Ink::Hot : share >= 0.005 ? Ink::Warm : Ink::Plain);
}

ScreenLine& ScreenLine::pad_to(size_t column, Ink ink) {
  return column > used_ ? add_cell("", column - used_, ink) : *this;
}

void ScreenLine::select() {
  pad_to(width_);
  for (Run& run : runs_) run.ink = Ink::Bar;
}

bool ListCursor::press(int key, size_t count) {
  switch (key) {
    case kKeyUp:
      at -= std::min<size_t>(at, 1);
      break;
    case kKeyDown:
      ++at;
      break;
    case kKeyPageUp:
      at -= std::min(at, height);
      top -= std::min(top, height);
      break;
    case kKeyPageDown:
    case ' ':
      at += height;
      top += height;
      break;
    case kKeyHome:
      at = 0;
      break;
    case kKeyEnd:
      at = count;
      break;
    default:
      return false;
  }
  show(count, height);
  return true;
}

size_t ListCursor::show(size_t count, size_t window_height) {
  height = std::max<size_t>(window_height, 1);
  at = std::min(at, std::max<size_t>(count, 1) - 1);
  top = std::clamp(std::min(top, count - std::min(count, height)), at - std::min(at, height - 1), at);
  return std::min(count, top + window_height);
}

}  // namespace prof
