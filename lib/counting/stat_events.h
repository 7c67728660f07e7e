// Which events stat counts: those asked for or the default set, those that -d adds, and each one's cgroup.
#pragma once

#include "events/measurement.h"

namespace prof {

inline constexpr int kMostDetail = 3;

Result<PairedEvents> choose_stat_events(const Measurement& measurement, int detail, EventCatalog& catalog);

}  // namespace prof
