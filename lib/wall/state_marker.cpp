#include "wall/state_marker.h"

#include "profile/thread_states.h"
#include "wall/thread_lives.h"

namespace prof {

StateMarker::StateMarker(Profile& profile)
    : profile_(profile), first_(static_cast<LocationId>(profile.locations.size())), roles_(profile.threads.size()) {
  const auto image = static_cast<ImageId>(profile.images.size());
  profile.images.push_back({{.path = std::string(kStateMarkImage)}, std::string(kStateMarkImage)});
  for (size_t state = 0; state < kThreadStateCount; ++state) {
    profile.locations.push_back({image, state, static_cast<u32>(profile.frames.size()), 1});
    profile.frames.push_back({static_cast<FunctionId>(profile.functions.size())});
    profile.functions.push_back({std::string(state_mark(static_cast<ThreadState>(state))), image, state});
  }
}

bool StateMarker::mark(Profile::Entry& entry) {
  std::optional<ThreadRole>& role = roles_[entry.thread];
  if (!role) role = role_of_thread(profile_.threads[entry.thread].comm);
  const auto [found, added] = marked_.try_emplace({entry.stack, entry.state, *role});
  if (added) {
    const bool has_cause = entry.state == ThreadState::Blocked && entry.stack != kNoWaitStack;
    std::optional<ThreadState> state = has_cause ? cause_of_wait(profile_, entry.stack) : entry.state;
    if (state && has_cause) state = judge_.state_of(entry.stack, *state, *role);
    if (state) found->second = {add_stack(entry.stack, *state), *state};
  }
  if (const auto& marked = found->second) std::tie(entry.stack, entry.state) = *marked;
  return found->second.has_value();
}

StackId StateMarker::add_stack(StackId inner, ThreadState state) {
  const Profile::Stack callers = inner == kNoWaitStack ? Profile::Stack{.end = StackEnd::Root} : profile_.stacks[inner];
  std::vector<LocationId>& all = profile_.stack_locations;
  profile_.stacks.push_back({all.size(), callers.size + 1, callers.end});
  all.push_back(first_ + static_cast<u32>(state));
  for (u32 depth = 0; depth < callers.size; ++depth) all.push_back(LocationId{all[callers.first + depth]});
  return static_cast<StackId>(profile_.stacks.size() - 1);
}

}  // namespace prof
