#include "records/record.h"

#include <fmt/core.h>

#include <cassert>

namespace prof {
namespace {

// clang-format off
constexpr std::string_view kKernelNames[] = {
    "", "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE", "MMAP2", "AUX",
    "ITRACE_START", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES", "KSYMBOL", "BPF_EVENT", "CGROUP",
    "TEXT_POKE", "AUX_OUTPUT_HW_ID", "CALLCHAIN_DEFERRED"};
constexpr std::string_view kToolNames[] = {
    "ATTR", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "FINISHED_ROUND", "ID_INDEX", "AUXTRACE_INFO", "AUXTRACE",
    "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT", "STAT_ROUND", "EVENT_UPDATE", "TIME_CONV",
    "FEATURE", "COMPRESSED", "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA"};
constexpr std::string_view kSimpleperfNames[] = {
    "KERNEL_SYMBOL", "DSO", "SYMBOL", "SPLIT", "SPLIT_END", "EVENT_ID", "CALLCHAIN", "UNWINDING_RESULT",
    "SIMPLEPERF_TRACING_DATA", "DEBUG"};
// clang-format on
constexpr u32 kFirstSimpleperfRecord = 32769;

std::string_view known_name(u32 type) {
  if (type < std::size(kKernelNames)) return kKernelNames[type];
  if (type >= kFirstToolRecord && type - kFirstToolRecord < std::size(kToolNames)) {
    return kToolNames[type - kFirstToolRecord];
  }
  if (type - kFirstSimpleperfRecord < std::size(kSimpleperfNames))
    return kSimpleperfNames[type - kFirstSimpleperfRecord];
  return {};
}

}  // namespace

RecordEncoder::RecordEncoder(Buffer& out, prof::u32 type, prof::u16 misc)
    : Encoder(out), buffer_(out), start_(out.size()) {
  bytes(bytes_of(perf_event_header{type, misc, 0}));
}

RecordEncoder::~RecordEncoder() {
  const size_t size = round_up(buffer_.size() - start_, 8);
  assert(size <= kLargestRecord);
  buffer_.resize(start_ + size);
  store(buffer_.data() + start_ + 6, static_cast<prof::u16>(size));
}

std::string record_type_name(u32 type) {
  return is_known_record_type(type) ? std::string(known_name(type)) : fmt::format("UNKNOWN_{}", type);
}

bool is_known_record_type(u32 type) { return !known_name(type).empty(); }

}  // namespace prof
