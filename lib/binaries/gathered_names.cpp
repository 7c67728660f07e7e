#include "binaries/gathered_names.h"

#include <algorithm>

namespace prof {

std::vector<u64> GatheredNames::missing(std::span<const u64> offsets) const {
  std::vector<u64> found;
  std::ranges::copy_if(offsets, std::back_inserter(found), [&](u64 offset) { return !runs_.contains(offset); });
  return found;
}

void GatheredNames::add(std::span<const u64> offsets, ImageNames names) {
  std::vector<u32> functions;
  for (ImageNames::Function& function : names.functions) {
    const auto [id, added] = function_ids_.try_emplace({function.name, function.start}, all_.functions.size());
    if (added) all_.functions.push_back(std::move(function));
    functions.push_back(id->second);
  }
  std::vector<u32> files;
  for (std::string& file : names.files) {
    const auto [id, added] = file_ids_.try_emplace(file, all_.files.size());
    if (added) all_.files.push_back(std::move(file));
    files.push_back(id->second);
  }
  names.first_frame.resize(offsets.size() + 1, static_cast<u32>(names.frames.size()));
  for (size_t index = 0; index < offsets.size(); ++index) {
    const size_t first = all_.frames.size();
    for (u32 at = names.first_frame[index]; at < names.first_frame[index + 1]; ++at) {
      const ImageNames::Frame& frame = names.frames[at];
      all_.frames.push_back({functions[frame.function], frame.line == 0 ? 0 : files[frame.file], frame.line});
    }
    if (all_.frames.size() > first || !runs_.contains(offsets[index]))
      runs_[offsets[index]] = {first, all_.frames.size()};
  }
}

ImageNames GatheredNames::select(std::span<const u64> offsets) const {
  ImageNames names{.first_frame = {0}};
  absl::flat_hash_map<u32, u32> functions;
  absl::flat_hash_map<u32, u32> files;
  const auto copy = [](auto& ids, u32 id, const auto& from, auto& to) {
    const auto [own, added] = ids.try_emplace(id, to.size());
    if (added) to.push_back(from[id]);
    return own->second;
  };
  for (const u64 offset : offsets) {
    if (const auto run = runs_.find(offset); run != runs_.end()) {
      for (size_t at = run->second.first; at < run->second.second; ++at) {
        const ImageNames::Frame& frame = all_.frames[at];
        names.frames.push_back({copy(functions, frame.function, all_.functions, names.functions),
                                frame.line == 0 ? 0 : copy(files, frame.file, all_.files, names.files), frame.line});
      }
    }
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  return names;
}

}  // namespace prof
