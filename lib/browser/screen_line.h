// A line of the screen, and the keys: what the browser's views and the terminal have in common.
#pragma once

#include <string>
#include <vector>

#include "views/share.h"

namespace prof {

// A key that types a byte is that byte.
enum Keystroke : int {
  kKeyTab = '\t',
  kKeyEnter = '\n',
  kKeyEscape = 27,
  kKeyBackspace = 127,
  kKeyUp = 256,
  kKeyDown,
  kKeyLeft,
  kKeyRight,
  kKeyPageUp,
  kKeyPageDown,
  kKeyHome,
  kKeyEnd,
  kKeyBackTab,
  kKeyHelp,
};

constexpr int control_key(char letter) { return letter & 0x1f; }

enum class Ink : u8 {
  Plain,
  Faint,
  Strong,
  Bar,
  Hot,
  Warm,
  Warning,
  Accent,
  Kernel,
  // Boxes of the flame view.
  UserBox,
  UserBox2,
  UserBox3,
  KernelBox,
  KernelBox2,
  InlinedBox,
  OtherBox,
  MatchedBox,
  ChosenBox,
};

// `unicode` if the locale is UTF-8, and otherwise `ascii`.
std::string_view glyph(std::string_view unicode, std::string_view ascii);
// Of the text as a ScreenLine shows it.
size_t columns_of(std::string_view text);
// Breaks at spaces where it can.
std::vector<std::string> wrap_text(std::string_view text, size_t width);

// Takes any bytes. What the terminal cannot show in a known number of columns is escaped, and what passes the line's
// end is cut off, with a mark.
class ScreenLine {
 public:
  struct Run {
    std::string text;
    Ink ink = Ink::Plain;
  };

  explicit ScreenLine(size_t width) : width_(width) {}

  ScreenLine& add(std::string_view text, Ink ink = Ink::Plain);
  // In exactly `width` columns, or all that are left. A longer text loses its middle, as names differ at both ends.
  ScreenLine& add_cell(std::string_view text, size_t width, Ink ink = Ink::Plain);
  ScreenLine& add_right(std::string_view text, size_t width, Ink ink = Ink::Plain);
  // Coloured by its size.
  ScreenLine& add_share(u64 part, u64 whole, size_t width = kShareColumns);
  ScreenLine& pad_to(size_t column, Ink ink = Ink::Plain);
  // Makes the whole line the cursor.
  void select();

  size_t room() const { return width_ - used_; }
  std::span<const Run> runs() const { return runs_; }

  static constexpr size_t kShareColumns = 8;

 private:
  size_t width_;
  size_t used_ = 0;
  std::vector<Run> runs_;
};

using ScreenLines = std::vector<ScreenLine>;

// A cursor in a list that is taller than its window.
struct ListCursor {
  size_t at = 0;
  size_t top = 0;
  size_t height = 1;

  // False for a key that does not move it.
  bool press(int key, size_t count);
  // Scrolls so that the cursor shows, and gives the end of what does.
  size_t show(size_t count, size_t window_height);
};

}  // namespace prof
