#include "counting/repeats.h"

#include <algorithm>
#include <cmath>

#include "counting/readings.h"

namespace prof {

void RunAverager::Series::add(long double value) {
  const long double distance = value - mean_;
  mean_ += distance / ++size_;
  squares_ += distance * (value - mean_);
}

double RunAverager::Series::standard_error() const {
  return size_ < 2 ? 0 : static_cast<double>(std::sqrt(squares_ / (size_ - 1) / size_));
}

Status RunAverager::add(const Period& run) {
  const auto same_row = [](const Row& a, const Row& b) { return a.event == b.event && a.place == b.place; };
  if (runs() == 0) {
    total_ = run;
    estimates_.resize(run.rows.size());
  } else if (std::equal(run.rows.begin(), run.rows.end(), total_.rows.begin(), total_.rows.end(), same_row)) {
    for (size_t i = 0; i < run.rows.size(); ++i) total_.rows[i].count += run.rows[i].count;
    for (size_t i = 0; i < run.cgroups.size(); ++i) total_.cgroups[i].usage += run.cgroups[i].usage;
  } else {
    return fail("cannot average the runs: the set of online CPUs changed");
  }
  for (size_t i = 0; i < run.rows.size(); ++i) {
    // A cgroup that was idle for a run did count zero, but an event that never got a counter tells nothing.
    const Count& count = run.rows[i].count;
    if (count.counted() || count.enabled_ns == 0) estimates_[i].add(count.estimate);
  }
  elapsed_.add(run.elapsed_ns);
  return {};
}

Period RunAverager::mean() const {
  Period mean = total_;
  for (size_t i = 0; i < mean.rows.size(); ++i) {
    Count& count = mean.rows[i].count;
    count.estimate = estimates_[i].mean();
    count.raw /= runs();
    count.enabled_ns /= runs();
    count.running_ns /= runs();
    count.starved_ns /= runs();
    if (count.idle_ns) *count.idle_ns /= runs();
    count.covered_ns /= std::max<u64>(estimates_[i].size(), 1);
    if (count.estimate > 0) {
      mean.rows[i].deviation_percent = 100 * estimates_[i].standard_error() / static_cast<double>(count.estimate);
    }
  }
  mean.elapsed_ns = static_cast<u64>(elapsed_.mean());
  mean.command_times.reset();
  mean.repeats = {runs(), elapsed_.standard_error()};
  return mean;
}

}  // namespace prof
