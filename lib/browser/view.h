// What fills the middle of the browser's screen.
#pragma once

#include "browser/scope.h"
#include "browser/screen_line.h"

namespace prof {

class BrowserView {
 public:
  virtual ~BrowserView() = default;

  // At most `height` lines.
  virtual ScreenLines draw(size_t width, size_t height) = 0;
  // False for a key that it leaves to the browser.
  virtual bool press(int key) = 0;
  // About what the cursor is on.
  virtual std::string detail() { return {}; }
  virtual Subject subject() { return {}; }
  // Its main keys, as "KEY meaning" with commas between.
  virtual std::string hints() const = 0;
};

// Rows that open into their callers or callees.
std::unique_ptr<BrowserView> make_table_view(BrowserScope& scope);
// Every stack as nested boxes, from the roots down or from the leaves.
std::unique_ptr<BrowserView> make_flame_view(BrowserScope& scope);
// A function's instructions and source lines.
class Annotator;
std::unique_ptr<BrowserView> make_code_view(BrowserScope& scope, const Annotator& annotator, FunctionId function);

struct Paragraph {
  std::string text;
  Ink ink = Ink::Plain;
  std::string margin;  // before its first line; the others are indented as far
};
std::unique_ptr<BrowserView> make_page_view(std::function<std::vector<Paragraph>()> write);

struct MenuItem {
  std::string text;
  std::function<void()> choose;
};
// Typing narrows it.
std::unique_ptr<BrowserView> make_menu_view(std::string title, std::vector<MenuItem> items);

// With its remedy.
std::string one_paragraph(const Notice& notice);
// Types, erases or clears (Ctrl-U). False for any other key.
bool edit_text(std::string& text, int key);

}  // namespace prof
