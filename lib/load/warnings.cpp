#include "load/warnings.h"

namespace prof {

std::vector<Notice> warnings_of(const Quality& quality) {
  std::vector<Notice> warnings;
  warnings.reserve(quality.shortfalls.size() + quality.warnings.size());
  for (const Shortfall& shortfall : quality.shortfalls) warnings.push_back(shortfall.notice);
  warnings.insert(warnings.end(), quality.warnings.begin(), quality.warnings.end());
  return warnings;
}

std::vector<Notice> filter_and_warn(Profile& profile, const Filter& filter, u64 kept_samples) {
  const std::vector<Notice> unmatched = apply_filter(profile, filter).unmatched;
  std::vector<Notice> warnings = warnings_of(assess_quality(profile, kept_samples));
  warnings.insert(warnings.end(), unmatched.begin(), unmatched.end());
  return warnings;
}

}  // namespace prof
