// One line on the terminal that is rewritten as work goes on.
#pragma once

#include <string_view>

namespace prof {

class StatusLine {
 public:
  // Where a command writes to the terminal too, the line takes the bottom row, and the command scrolls above it.
  explicit StatusLine(bool beside_command = false) : beside_command_(beside_command) {}
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  // Whether stderr is a terminal that can take one.
  static bool possible();

  // Does nothing while prof is a background job.
  void show(std::string_view text);
  void clear();

 private:
  bool beside_command_;
  bool shown_ = false;
  unsigned reserved_row_ = 0;
};

}  // namespace prof
