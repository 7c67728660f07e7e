// The time of day, for a notice of something that happens during a long run.
#pragma once

#include <array>
#include <ctime>
#include <string>

namespace prof {

inline std::string local_time_now() {
  const time_t now = ::time(nullptr);
  tm local{};
  std::array<char, 64> text{};
  return {text.data(), ::strftime(text.data(), text.size(), "%F %T", ::localtime_r(&now, &local))};
}

}  // namespace prof
