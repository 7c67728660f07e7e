// The Quality of several recordings together: the counts add up, and each fault says which files have it.
#pragma once

#include <map>

#include "quality/quality.h"

namespace prof {

class QualityMerger {
 public:
  // `events` is what ProfileMerger made of the events of `profile`. `times` are of its samples, if known.
  void add(const std::string& file, const Profile& profile, const Quality& quality, std::span<const u32> events,
           std::optional<TimeRange> times);
  Quality finish(const Profile& merged) &&;

 private:
  struct Fault {
    Shortfall worst;  // a warning has no kind
    u64 samples = 0;
    std::vector<std::string> files;  // the worst first
  };
  struct Coverage {
    std::string file;
    TimeRange times;
    std::vector<std::pair<u32, u32>> sampled;  // events and threads, sorted
  };

  void add_fault(const std::string& file, const Shortfall& shortfall);
  void check_overlap(const std::string& host, Coverage coverage);
  void explain_unlike_events(const Profile& merged);

  Quality sum_{.counts_instructions = true};
  size_t files_ = 0;
  std::vector<Fault> faults_;
  std::vector<std::vector<std::string>> files_of_event_;
  std::map<std::string, std::vector<Coverage>> by_host_;
};

}  // namespace prof
