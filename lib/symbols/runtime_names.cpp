#include "symbols/runtime_names.h"

#include <absl/container/flat_hash_map.h>

namespace prof {
namespace {

// Its index in `list`, to which it is added if it is new.
template <typename List>
u32 index_in(List& list, absl::flat_hash_map<std::string, u32>& known, const std::string& text) {
  const auto [entry, added] = known.try_emplace(text, list.size());
  if (added) list.push_back({text});
  return entry->second;
}

}  // namespace

void RuntimeNames::look_up(std::span<const u64> addresses, Symbols& symbols) {
  if (!tables_) return;
  for (size_t index = 0; index < addresses.size(); ++index) {
    auto found = symbols[index] ? std::nullopt : tables_->function_at(addresses[index]);
    if (!found) continue;
    const u64 start = found->start;
    const RuntimeFunction& function = functions_.try_emplace(start, std::move(*found)).first->second;
    symbols[index] = Symbol{function.name, function.start, function.size};
    named_[index] = addresses[index];
  }
  // What did look right is not to be trusted either.
  if (tables_->is_damaged()) {
    for (const auto& [index, address] : named_) symbols[index].reset();
    named_.clear();
  }
  has_all_ = named_.size() == addresses.size();
}

void RuntimeNames::withhold(std::span<u64> addresses, u64 replacement) const {
  for (const auto& [index, address] : named_) {
    if (index < addresses.size()) addresses[index] = replacement;
  }
}

void RuntimeNames::add_frames(const ElfQuery& query, ImageNames& names) {
  if (!tables_) return;
  if (!named_.empty() && (query.inlines || query.lines)) {
    absl::flat_hash_map<std::string, u32> functions;
    absl::flat_hash_map<std::string, u32> files;
    std::vector<ImageNames::Frame> frames;
    std::vector<u32> first_frame{0};
    for (size_t index = 0; index + 1 < names.first_frame.size(); ++index) {
      const auto before = names.frames_of(index);
      const auto address = named_.find(index);
      std::vector<RuntimeFrame> found;
      if (address != named_.end() && !before.empty()) found = tables_->frames_at(address->second);
      if (found.empty()) frames.insert(frames.end(), before.begin(), before.end());
      if (!query.inlines && !found.empty()) found = {{.file = found[0].file, .line = found[0].line}};
      for (const RuntimeFrame& each : found) {
        const bool has_line = query.lines && each.line != 0;
        frames.push_back(
            {each.inlined.empty() ? before.back().function : index_in(names.functions, functions, each.inlined),
             has_line ? index_in(names.files, files, each.file) : 0, has_line ? each.line : 0});
      }
      first_frame.push_back(static_cast<u32>(frames.size()));
    }
    names.frames = std::move(frames);
    names.first_frame = std::move(first_frame);
    names.from_debug_data = true;
  }
  if (tables_->is_damaged() && names.problem != NameProblem::None) names.problem = NameProblem::Damaged;
}

}  // namespace prof
