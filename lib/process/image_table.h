// The distinct images that mapping records speak of.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "process/address_space.h"
#include "records/sideband.h"

namespace prof {

// Memory with no file behind it, though the kernel may give it a path.
bool is_anonymous_path(std::string_view path);
// Executable memory whose content the program made.
bool holds_generated_code(const MapRecord& record);

class ImageTable {
 public:
  static constexpr ImageId kUnmapped = 0;
  static constexpr ImageId kKernel = 1;
  // Of the Unmapped kind, as nothing in them can be named.
  static constexpr ImageId kGuestUser = 2;
  static constexpr ImageId kGuestKernel = 3;
  static constexpr ImageId kHypervisor = 4;
  // One for each Language, of the Source kind.
  static constexpr ImageId kFirstLanguage = 5;

  ImageTable();

  // For mappings of `path` whose records carry none. Give them before those records.
  void set_build_id(std::string_view path, Bytes build_id);

  Mapping add(const MapRecord& record);
  Mapping add(const KernelSymbolRecord& record);
  ImageId add_jit(u32 pid);

  // References stay valid as images are added.
  const Image& operator[](ImageId id) const { return *images_[id]; }
  // Removes those whose ids are not `in_use`, and gives them. No id is ever used again.
  std::vector<ImageId> remove_unused(const std::unordered_set<ImageId>& in_use);
  size_t size() const { return images_.size(); }

 private:
  ImageId intern(Image image);
  Mapping add_kernel(const MapRecord& record, Mapping mapping);

  std::vector<std::unique_ptr<Image>> images_;
  std::unordered_map<std::string, ImageId> by_identity_;
  std::unordered_map<std::string, Buffer> build_ids_;
};

}  // namespace prof
