// The running totals of stat's intervals, in Prometheus's text format.
#pragma once

#include <map>
#include <set>

#include "counting/output.h"

namespace prof {

class PrometheusTotals {
 public:
  explicit PrometheusTotals(StatFormat format) : format_(format) {}

  // An interval's counts are never negative, so no total goes down, however the scaling changes.
  void add(const Period& period);

  // Of the file itself. Its name keeps these series apart from those of another prof's file.
  struct FileFacts {
    std::string_view file;
    u64 written_unix_ns = 0;
    u64 interval_ns = 0;
    u64 failed_writes = 0;
  };
  std::string text(const FileFacts& facts) const;

 private:
  enum class Family : u8;

  const std::string& labels_of(const EventSpec& spec, const Row& row);
  void add_row(const EventSpec& spec, const Row& row);
  void add_usage(const CgroupPeriod& cgroup);

  StatFormat format_;
  std::map<std::pair<Family, std::string>, long double> series_;  // by labels
  std::map<std::pair<size_t, std::string>, std::string> labels_;  // by event and place
  std::map<std::string, u32> uses_of_labels_;
  std::set<std::string> removed_;
};

}  // namespace prof
