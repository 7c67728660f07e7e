// Owns the terminal while the browser runs, and gives it back however the process ends. One exists at a time.
#pragma once

#include <memory>
#include <optional>

#include "base/result.h"
#include "browser/screen_line.h"

namespace prof {

class BrowserTerminal {
 public:
  static Result<BrowserTerminal> open();
  BrowserTerminal(BrowserTerminal&& other) noexcept;
  ~BrowserTerminal();

  size_t width() const;
  size_t height() const;
  void show(const ScreenLines& lines);
  // Writes over the last line, until the next show().
  void show_at_foot(const ScreenLine& line);

  struct Wake {
    std::optional<int> signal;  // that asks to leave; a terminal that has gone is SIGHUP
    bool other_is_ready = false;
  };
  // Until a key, a signal or `other`, which may be -1. It sees to resizing and Ctrl-Z, after which to show() again.
  Wake wait(int other);
  std::optional<int> next_key();

 private:
  struct State;
  explicit BrowserTerminal(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
