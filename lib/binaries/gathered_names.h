// One image's names, gathered from several askings.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "symbols/image_names.h"

namespace prof {

class GatheredNames {
 public:
  std::vector<u64> missing(std::span<const u64> offsets) const;
  // An offset that `names` has no frames for keeps any that it had: a process that has gone may have taken its map
  // along.
  void add(std::span<const u64> offsets, ImageNames names);
  // Only the frames, with their functions and files.
  ImageNames select(std::span<const u64> offsets) const;

 private:
  ImageNames all_;
  absl::flat_hash_map<u64, std::pair<size_t, size_t>> runs_;  // of frames, by offset
  absl::flat_hash_map<std::pair<std::string, u64>, u32> function_ids_;
  absl::flat_hash_map<std::string, u32> file_ids_;
};

}  // namespace prof
