// One line on the terminal that is rewritten as work goes on.
#pragma once

#include <string_view>

namespace prof {

class StatusLine {
 public:
  StatusLine() = default;
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  // Whether stderr is a terminal that can take one.
  static bool possible();

  // Does nothing while prof is a background job.
  void show(std::string_view text);
  void clear();

 private:
  bool shown_ = false;
};

}  // namespace prof
