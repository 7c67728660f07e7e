// The items of a decoded trace that `script` prints, taken one by one so that they can go among the records.
#pragma once

#include <thread>

#include "base/queue.h"
#include "script/script_options.h"
#include "trace/decoded_trace.h"

namespace prof {

// Whether it is within the times and CPUs, and of a kind that perf prints for these options.
bool is_printed(const ScriptOptions& options, const TraceItem& item);

// An item that outlives its visit. It has no `stack`, only what is printed of that.
struct TraceLine {
  TraceLine(const TraceItem& visited, const ScriptOptions& options);

  TraceItem item;
  u32 depth = 0;
  std::vector<u64> callers;  // return addresses, innermost first
};

// Decodes on threads of its own, a bounded way ahead of its reader.
class TraceFeed {
 public:
  TraceFeed(const ReadingContext& context, const ScriptOptions& options);
  ~TraceFeed();

  // The next line if it is earlier than that, which the caller may move from.
  TraceLine* next_before(u64 time_ns);
  // Stops decoding, and says whether it had failed.
  Status finish();

 private:
  void decode(const ReadingContext& context, const ScriptOptions& options);

  Queue<std::vector<TraceLine>> filled_;
  Queue<std::vector<TraceLine>> emptied_;
  std::vector<TraceLine> current_;
  size_t taken_ = 0;
  Status status_;
  std::thread decoder_;
};

}  // namespace prof
