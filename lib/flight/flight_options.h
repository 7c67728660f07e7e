// What a flight recorder is asked to do, beyond sampling.
#pragma once

#include "flight/triggers.h"

namespace prof {

struct FlightOptions {
  // It is left running, so it samples a tenth as often as a recording does.
  static constexpr u64 kDefaultFrequency = 99;

  std::vector<TriggerRequest> triggers;
  u64 before_ns = 10 * kNsPerSecond;
  u64 after_ns = 2 * kNsPerSecond;
  u64 cooldown_ns = 60 * kNsPerSecond;
  std::optional<u64> history_bytes;  // else sized for the expected rate
  std::optional<u64> max_captures;
  std::optional<u64> keep;
  std::optional<u64> min_free_bytes;  // else by the size of the file system
  std::string on_capture;
};

}  // namespace prof
