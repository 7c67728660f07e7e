#include "base/duration_text.h"

#include <fmt/core.h>

#include <array>

namespace prof {

std::string format_duration(u64 ns) {
  constexpr std::array kTimeUnits = {"ns", "us", "ms", "s"};
  auto value = static_cast<double>(ns);
  size_t unit = 0;
  for (; unit + 1 < kTimeUnits.size() && value >= 999.5; ++unit) value /= 1000;
  const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, kTimeUnits[unit]);
}

}  // namespace prof
