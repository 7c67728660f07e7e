// The task of a decoded item. Items come in long runs of one thread, so the last answer is kept.
#pragma once

#include "pt/trace_item.h"
#include "samples/sample_reader.h"

namespace prof {

class ItemTasks {
 public:
  explicit ItemTasks(const ProcessModel& model) : model_(model) {}

  // Valid until the next call.
  SampleReader::Task& of(const TraceItem& item) {
    if (task_.tid != item.tid || task_.pid != item.pid || !task_.state.validity.contains(item.moment)) {
      task_ = {item.pid, item.tid, model_.at(item.pid, item.tid, item.moment)};
    }
    return task_;
  }

 private:
  const ProcessModel& model_;
  SampleReader::Task task_;
};

inline SampleId id_of(const TraceItem& item) {
  return {.pid = item.pid, .tid = item.tid, .time_ns = item.time_ns, .cpu = item.cpu};
}

// A trace does not say which space an address is in.
inline ChainFrame traced_frame(u64 address, bool is_return = false) {
  return {address, address >> 63 != 0 ? ChainFrame::Space::Kernel : ChainFrame::Space::User, is_return};
}

// The open calls, without a last one that left what is traced.
inline size_t traced_depth(const TraceItem& item) {
  return item.stack.size() - (!item.stack.empty() && item.stack.back().to == 0 ? 1 : 0);
}

}  // namespace prof
