// The warnings of files that are read one after another, of which a folder may have thousands.
#pragma once

#include "samples/load_options.h"

namespace prof {

class IntervalNotices {
 public:
  // `options` are what it was read with.
  void add(const Recording& recording, const LoadOptions& options, std::vector<Notice> notices,
           std::span<const Notice> damage);
  // Each warning once, in the words of the first file that gave it. A filter has matched if it did in any file.
  std::vector<Notice> all() const;
  // Adds what reading found to what opening did.
  std::vector<Notice> damage(std::vector<Notice> on_opening) const;

 private:
  struct Warning {
    std::string shape;  // its words, without the figures
    std::string path;
    Notice notice;
    size_t files = 0;
  };

  size_t files_ = 0;
  std::vector<Warning> warnings_;
  std::vector<Notice> damage_;
  std::optional<std::vector<Notice>> unmatched_;
};

}  // namespace prof
