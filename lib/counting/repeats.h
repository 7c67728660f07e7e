// The mean of several runs of one measurement, and how far it can be trusted.
#pragma once

#include "counting/period.h"

namespace prof {

class RunAverager {
 public:
  // Fails if the run's rows are not those of the first.
  Status add(const Period& run);
  u64 runs() const { return elapsed_.size(); }
  // Without metrics. At least one run must have been added.
  Period mean() const;

 private:
  class Series {
   public:
    void add(long double value);
    u64 size() const { return size_; }
    long double mean() const { return mean_; }
    double standard_error() const;

   private:
    u64 size_ = 0;
    long double mean_ = 0;
    long double squares_ = 0;  // of the distances from the mean, by Welford's method
  };

  Period total_;
  std::vector<Series> estimates_;  // one for each row
  Series elapsed_;
};

}  // namespace prof
