// Reads an interval in a process of its own. The memory that it takes then goes back to the system, no file can crash
// the agent, and the work can be ended at any moment.
#pragma once

#include <mutex>

#include "push/series.h"

namespace prof {

class Converter {
 public:
  // `prof FLAG PATH` is that process, and must call serve(), which gives its exit status.
  static constexpr const char* kFlag = "--convert-for-push";
  static Result<int> serve(const std::string& path, int output);

  // An error with an errno means that the process could not be started, which is no fault of the file.
  Result<IntervalSeries> convert(const std::string& path);
  // From any thread. It makes convert() fail, now and from now on.
  void cancel();

 private:
  Result<int> run_child(const std::string& path, int output);

  std::mutex mutex_;
  int child_ = 0;  // not yet reaped, so the number is still its own
  bool cancelled_ = false;
};

}  // namespace prof
