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
  winsize window{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1) text = text.substr(0, window.ws_col - 1U);
  // The cursor stays at the line's start, where a workload's own output then overwrites it.
  Sink(STDERR_FILENO).print("\r{}\x1b[K\r", text);
  shown_ = true;
}

void StatusLine::clear() {
  if (std::exchange(shown_, false)) Sink(STDERR_FILENO).write("\r\x1b[K");
}

}  // namespace prof
