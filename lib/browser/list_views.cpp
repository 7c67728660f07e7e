#include <algorithm>

#include "browser/view.h"

namespace prof {
namespace {

class PageView : public BrowserView {
 public:
  explicit PageView(std::function<std::vector<Paragraph>()> write) : write_(std::move(write)) {}

  ScreenLines draw(size_t width, size_t height) override {
    ScreenLines all;
    for (const Paragraph& paragraph : write_()) {
      const size_t indent = 1 + columns_of(paragraph.margin);
      std::string_view margin = paragraph.margin;
      for (const std::string& text : wrap_text(paragraph.text, width - std::min(width - 1, indent)))
        all.emplace_back(width)
            .add(" ")
            .add(std::exchange(margin, {}), Ink::Accent)
            .pad_to(indent)
            .add(text, paragraph.ink);
    }
    // The cursor is the first line shown.
    positions_ = all.size() - std::min(all.size(), height) + 1;
    cursor_.show(positions_, height);
    const std::span<const ScreenLine> shown = std::span(all).subspan(cursor_.at, std::min(height, all.size()));
    return {shown.begin(), shown.end()};
  }

  bool press(int key) override { return cursor_.press(key, positions_); }
  std::string detail() override { return cursor_.at + 1 < positions_ ? "More below" : ""; }
  std::string hints() const override { return "Down scroll,Esc back"; }

 private:
  std::function<std::vector<Paragraph>()> write_;
  ListCursor cursor_;
  size_t positions_ = 1;
};

class MenuView : public BrowserView {
 public:
  MenuView(std::string title, std::vector<MenuItem> items) : title_(std::move(title)), items_(std::move(items)) {}

  ScreenLines draw(size_t width, size_t height) override {
    ScreenLines lines;
    if (height > 1) lines.emplace_back(width).add(" " + title_ + "  ", Ink::Strong).add(typed_, Ink::Accent);
    const std::vector<const MenuItem*> items = matching();
    const size_t end = cursor_.show(items.size(), height - lines.size());
    for (size_t index = cursor_.top; index < end; ++index) {
      lines.emplace_back(width).add("  ").add_cell(items[index]->text, width);
      if (index == cursor_.at) lines.back().select();
    }
    return lines;
  }

  // Enter goes on to the browser, which closes the menu.
  bool press(int key) override {
    const std::vector<const MenuItem*> items = matching();
    if (key == kKeyEnter && cursor_.at < items.size()) items[cursor_.at]->choose();
    if ((key == 'q' && typed_.empty()) || !edit_text(typed_, key)) return cursor_.press(key, items.size());
    cursor_.at = 0;
    return true;
  }

  std::string hints() const override { return "Enter choose,a-z narrow,Esc back"; }

 private:
  std::vector<const MenuItem*> matching() const {
    std::vector<const MenuItem*> found;
    for (const MenuItem& item : items_) {
      if (matches_search(item.text, typed_)) found.push_back(&item);
    }
    return found;
  }

  std::string title_;
  std::vector<MenuItem> items_;
  std::string typed_;
  ListCursor cursor_;
};

}  // namespace

std::unique_ptr<BrowserView> make_page_view(std::function<std::vector<Paragraph>()> write) {
  return std::make_unique<PageView>(std::move(write));
}

std::unique_ptr<BrowserView> make_menu_view(std::string title, std::vector<MenuItem> items) {
  return std::make_unique<MenuView>(std::move(title), std::move(items));
}

bool edit_text(std::string& text, int key) {
  if (key == control_key('U')) {
    text.clear();
  } else if (key == kKeyBackspace) {
    while (text.size() > 1 && (text.back() & 0xc0) == 0x80) text.pop_back();
    if (!text.empty()) text.pop_back();
  } else if (key >= ' ' && key < kKeyUp) {
    text += static_cast<char>(key);
  } else {
    return false;
  }
  return true;
}

}  // namespace prof
