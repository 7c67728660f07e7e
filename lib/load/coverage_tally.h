// Notes what each folder and recording had of a range of clock time, and finds what is missing.
#pragma once

#include "load/folder_index.h"
#include "profile/coverage.h"

namespace prof {

class CoverageTally {
 public:
  // Either end of `asked` may be open.
  explicit CoverageTally(ClockRange asked) : asked_(asked) {}

  Status add_recording(const Recording& recording);
  // Its intervals follow.
  void add_folder(const FolderIndex& folder);
  void add_interval(const IndexedInterval& interval, const OpenedInterval& opened);

  // `range` is `asked`, whose open ends may have been closed. It fails if none of it has data.
  Result<Coverage> finish(ClockRange range, u64 now_unix_ns) const;
  // Says what the sources do cover.
  Failure explain_no_data(u64 now_unix_ns) const;
  // Of the intervals. Only the first few files are named.
  std::vector<Notice> damage() const;

 private:
  struct Source {
    std::string path;
    ClockRange held;
    bool is_folder = false;
    bool growing = false;
    std::vector<ClockRange> spans;
    std::vector<ClockRange> damaged;
  };

  void add_gaps(const Source& source, u64 now_unix_ns, Coverage& coverage) const;

  ClockRange asked_;
  std::vector<Source> sources_;
  std::vector<Notice> damage_;
  size_t damaged_files_ = 0;
};

}  // namespace prof
