// What a reader must know before trusting a Profile's figures.
#pragma once

#include "analysis/profile.h"

namespace prof {

// Each way in which the profile falls short, apart from damage to the file, with its remedy. `kept_samples` counts
// the whole recording's, as its losses do.
std::vector<Notice> find_shortfalls(const Profile& profile, u64 kept_samples);

}  // namespace prof
