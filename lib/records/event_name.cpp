#include "records/event_name.h"

#include <fmt/core.h>

namespace prof {
namespace {

constexpr std::string_view kHardware[] = {
    "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
    "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
constexpr std::string_view kSoftware[] = {"cpu-clock",        "task-clock",   "page-faults",  "context-switches",
                                          "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
                                          "emulation-faults", "dummy"};

std::string base_name_of(const Attr& attr) {
  if (attr.type == PERF_TYPE_HARDWARE && attr.config < std::size(kHardware)) return std::string(kHardware[attr.config]);
  if (attr.type == PERF_TYPE_SOFTWARE && attr.config < std::size(kSoftware)) return std::string(kSoftware[attr.config]);
  if (attr.type == PERF_TYPE_RAW) return fmt::format("raw {:#x}", attr.config);
  if (attr.type == PERF_TYPE_TRACEPOINT) return fmt::format("tracepoint {}", attr.config);
  return fmt::format("type {} config {:#x}", attr.type, attr.config);
}

}  // namespace

std::string describe_event(const Attr& attr) {
  std::string modifiers;
  if (attr.exclude_kernel != attr.exclude_user) modifiers += attr.exclude_kernel ? 'u' : 'k';
  modifiers.append(attr.precise_ip, 'p');
  return base_name_of(attr) + (modifiers.empty() ? "" : ":") + modifiers;
}

}  // namespace prof
