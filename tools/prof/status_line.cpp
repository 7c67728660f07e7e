#include "prof/status_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/sink.h"

namespace prof {

bool StatusLine::possible() {
  const char* const terminal = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void StatusLine::show(std::string_view text) {
  if (const pid_t foreground = ::tcgetpgrp(STDERR_FILENO); foreground > 0 && foreground != ::getpgrp()) return;
  constexpr unsigned kLeastRows = 3;
  winsize window{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1) text = text.substr(0, window.ws_col - 1U);
  if (!beside_command_ || window.ws_row < kLeastRows) {
    Sink(STDERR_FILENO).print("\r{}\x1b[K\r", text);
    shown_ = true;
    return;
  }
  if (reserved_row_ != window.ws_row) clear();
  // Moving down and up again frees the bottom row, by scrolling if need be. ESC 7 and ESC 8 keep the cursor's place.
  Sink(STDERR_FILENO)
      .print("{}\0337\033[1;{}r\033[{}H\r{}\033[K\0338", reserved_row_ == 0 ? "\033D\033M" : "", window.ws_row - 1,
             window.ws_row, text);
  reserved_row_ = window.ws_row;
}

void StatusLine::clear() {
  if (std::exchange(shown_, false)) Sink(STDERR_FILENO).write("\r\x1b[K");
  if (const unsigned row = std::exchange(reserved_row_, 0); row != 0)
    Sink(STDERR_FILENO).print("\0337\033[r\033[{}H\033[K\0338", row);
}

}  // namespace prof
