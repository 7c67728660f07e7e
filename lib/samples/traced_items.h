// The items of a decoded trace, in the terms of samples.
#pragma once

#include "process/chain.h"
#include "pt/trace_item.h"

namespace prof {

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
