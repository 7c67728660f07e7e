// The recordings that are read together.
#pragma once

#include "load/folder_index.h"

namespace prof {

struct RecordingFiles {
  const Recording& first;
  std::span<const std::string> others;  // opened in turn, so that only one at a time is in memory
  std::function<Result<Recording>(const std::string& path)> open;
  std::span<const FolderIndex> folders;
  bool only_folders = false;  // `first` is one of their intervals, and only shows the progress

  size_t count() const { return (only_folders ? 0 : 1) + others.size() + folders.size(); }
};

// Checks that all can be read, and that none is given twice.
Status check_distinct_files(std::span<const std::string> paths);
// Under whatever name.
bool is_one_of_files(const std::string& path, std::span<const std::string> paths);

}  // namespace prof
