#include "base/units.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.h"

namespace prof {
namespace {

struct Unit {
  std::string_view suffix;
  u64 factor;
};

std::optional<u64> parse_scaled(std::string_view text, std::span<const Unit> units) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = parse_double(text.substr(0, digits));
  for (const Unit& unit : units) {
    if (!number || unit.suffix != text.substr(digits)) continue;
    const double value = *number * static_cast<double>(unit.factor) + 0.5;
    if (value < 0x1p62) return static_cast<u64>(value);
  }
  return std::nullopt;
}

}  // namespace

Result<u64> parse_duration_ns(std::string_view text, u64 bare_unit_ns) {
  const Unit units[] = {{"", bare_unit_ns},        {"ns", 1},           {"us", 1000},
                        {"ms", kNsPerMs},          {"s", kNsPerSecond}, {"m", 60 * kNsPerSecond},
                        {"h", 3600 * kNsPerSecond}};
  if (const auto value = parse_scaled(text, units)) return *value;
  return fail_usage(fmt::format("'{}' is not a duration", text), "give a number and a unit, as in 500ms, 10s or 2m");
}

Result<u64> parse_size(std::string_view text) {
  static constexpr Unit kUnits[] = {{"", 1}, {"K", 1 << 10}, {"M", 1 << 20}, {"G", 1 << 30}, {"T", u64{1} << 40}};
  std::string upper(trim(text));
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<u8>(c)));
  // "1 GB", "1GiB" and Kubernetes's "1Gi" are all "1G".
  if (upper.ends_with('B')) upper.pop_back();
  if (upper.size() > 2 && upper.ends_with('I') && std::isalpha(static_cast<u8>(upper.end()[-2]))) upper.pop_back();
  if (upper.size() > 2 && upper.end()[-2] == ' ' && std::isalpha(static_cast<u8>(upper.back())))
    upper.erase(upper.size() - 2, 1);
  if (const auto value = parse_scaled(trim(upper), kUnits)) return *value;
  return fail_usage(fmt::format("'{}' is not a size", text), "give bytes, or a number with K, M or G");
}

Result<u64> parse_count(std::string_view text, u64 least, u64 most) {
  const auto value = parse_u64(text);
  if (value && *value >= least && *value <= most) return *value;
  return fail_usage(fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
}

std::string format_size(u64 bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kNames = {"KB", "MB", "GB", "TB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kNames.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kNames[unit]);
}

std::string format_count(u64 count) {
  std::string digits = std::to_string(count);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string count_of(u64 count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

u64 clock_ns(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return static_cast<u64>(now.tv_sec) * kNsPerSecond + static_cast<u64>(now.tv_nsec);
}

}  // namespace prof
