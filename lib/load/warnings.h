// What a reader whose output has no place for a Quality must tell beside it.
#pragma once

#include "profile/filter.h"
#include "quality/quality.h"

namespace prof {

// In the order in which a report has them.
std::vector<Notice> warnings_of(const Quality& quality);

// Narrows the Profile. Gives the warnings about what is left, and then the filter's items that matched nothing.
std::vector<Notice> filter_and_warn(Profile& profile, const Filter& filter, u64 kept_samples);

}  // namespace prof
