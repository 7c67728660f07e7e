// The flags that give each side of a diff its range of clock time.
#pragma once

#include "prof/command_line.h"
#include "prof/profile_input.h"

namespace prof {

class DiffRanges {
 public:
  void declare(CommandLine& line);
  bool given() const { return !sinces_.empty() || !untils_.empty() || !old_.empty() || earlier_ns_; }
  // Deals the flags out to the sides. With `one_input`, both are of the same folders or recordings.
  Status settle(bool one_input);

  // These are open_input() for a side. The new one comes first, as the old one's range may follow from it.
  Result<Recording> open_new(ProfileInput& input) const;
  Result<Recording> open_old(ProfileInput& input, ClockRange new_range) const;

 private:
  struct Texts {
    std::string since;
    std::string until;
    bool empty() const { return since.empty() && until.empty(); }
  };

  Result<ClockRange> old_range_beside(ClockRange new_range) const;
  ClockRange with_both_ends(ClockRange old_range, ClockRange new_range) const;

  std::vector<std::string> sinces_;
  std::vector<std::string> untils_;
  bool until_before_second_since_ = false;
  Texts old_;
  Texts new_;
  std::optional<u64> earlier_ns_;
  bool one_input_ = false;
};

}  // namespace prof
