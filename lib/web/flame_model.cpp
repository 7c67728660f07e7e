#include "web/flame_model.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.h"
#include "profile/sort_keys.h"

namespace prof {
namespace {

constexpr u32 kNoFlameFrame = ~u32{0};

// Numbers frames as they are met.
class FlameFrameTable {
 public:
  FlameFrameTable(const Profile& profile, const FunctionNames& names)
      : profile_(profile), names_(names), by_function_(2 * profile.functions.size(), kNoFlameFrame) {}

  u32 mark(std::string_view text) { return intern({printable(text), printable(text), "", FlameFrame::Kind::Mark}); }

  u32 function(FunctionId id, bool inlined) {
    u32& known = by_function_[2 * size_t{id} + (inlined ? 1 : 0)];
    if (known != kNoFlameFrame) return known;
    const FunctionName& name = names_.of(id);
    const Profile::Binary& binary = profile_.images[profile_.functions[id].image];
    const auto kind = name.in_kernel          ? FlameFrame::Kind::Kernel
                      : binary.image.is_jit() ? FlameFrame::Kind::Jit
                                              : FlameFrame::Kind::User;
    return known = intern({printable(name.full), name.shown, printable(binary.name), kind, inlined});
  }

  // Renumbers `uses` to match.
  std::vector<FlameFrame> in_order(std::span<u32> uses) const {
    std::vector<FlameFrame> frames;
    std::vector<u32> renumbered(ids_.size());
    for (const auto& [frame, id] : ids_) {
      renumbered[id] = static_cast<u32>(frames.size());
      frames.push_back(frame);
    }
    for (u32& use : uses) use = renumbered[use];
    return frames;
  }

 private:
  u32 intern(FlameFrame frame) {
    return ids_.try_emplace(std::move(frame), static_cast<u32>(ids_.size())).first->second;
  }

  const Profile& profile_;
  const FunctionNames& names_;
  std::vector<u32> by_function_;
  std::map<FlameFrame, u32> ids_;
};

// By thread; kNoFlameFrame for all if the processes have one name.
std::vector<u32> process_marks(const Profile& profile, const FunctionNames& names, FlameFrameTable& table) {
  CellSource source(profile, names);
  const auto name_of = [&](u32 thread) -> const std::string& {
    return source.usual_comm(profile.threads[thread], true);
  };
  std::vector<bool> sampled(profile.threads.size());
  bool several = false;
  for (const Profile::Entry& entry : profile.entries) {
    if (sampled[entry.thread]) continue;
    sampled[entry.thread] = true;
    several = several || name_of(entry.thread) != name_of(profile.entries[0].thread);
  }
  std::vector<u32> marks(sampled.size(), kNoFlameFrame);
  for (u32 thread = 0; several && thread < marks.size(); ++thread) {
    if (sampled[thread]) marks[thread] = table.mark(name_of(thread));
  }
  return marks;
}

void append_flame_stack(const Profile& profile, StackId stack, FlameFrameTable& table, std::vector<u32>& out) {
  const std::span<const LocationId> locations = profile.locations_of(stack);
  for (size_t depth = locations.size(); depth-- > 0;) {
    const std::span<const Profile::Frame> frames = profile.frames_of(locations[depth]);
    for (size_t at = frames.size(); at-- > 0;)
      out.push_back(table.function(frames[at].function, at + 1 < frames.size()));
  }
}

}  // namespace

FlameModel::FlameModel(const Profile& profile, const FunctionNames& names) {
  FlameFrameTable table(profile, names);
  const std::vector<u32> marks = process_marks(profile, names, table);
  const u32 cut_mark = table.mark("[cut]");

  absl::flat_hash_map<std::pair<u32, StackId>, u32> met;
  std::vector<size_t> starts{0};
  stack_of_entry.reserve(profile.entries.size());
  for (const Profile::Entry& entry : profile.entries) {
    const auto [found, added] = met.try_emplace({marks[entry.thread], entry.stack}, met.size());
    stack_of_entry.push_back(found->second);
    if (!added) continue;
    if (marks[entry.thread] != kNoFlameFrame) stack_frames.push_back(marks[entry.thread]);
    if (is_cut(profile.stacks[entry.stack].end)) stack_frames.push_back(cut_mark);
    append_flame_stack(profile, entry.stack, table, stack_frames);
    starts.push_back(stack_frames.size());
  }
  frames = table.in_order(stack_frames);

  const auto stack_at = [&](u32 index) {
    return std::span<const u32>(stack_frames).subspan(starts[index], starts[index + 1] - starts[index]);
  };
  std::vector<u32> order(met.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](u32 a, u32 b) { return std::ranges::lexicographical_compare(stack_at(a), stack_at(b)); });
  std::vector<u32> renumbered(order.size());
  for (const u32 index : order) {
    if (stacks.empty() || !std::ranges::equal(stacks.back(), stack_at(index))) stacks.push_back(stack_at(index));
    renumbered[index] = static_cast<u32>(stacks.size() - 1);
  }
  for (u32& stack : stack_of_entry) stack = renumbered[stack];
}

}  // namespace prof
