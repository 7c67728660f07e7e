#include "web/flame_model.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "profile/sort_keys.h"

namespace prof {
namespace {

FlameFrame flame_mark(std::string_view text) { return {printable(text), printable(text), "", FlameFrame::Kind::Mark}; }

}  // namespace

FlameModel make_flame_model(const Profile& profile, const FunctionNames& names) {
  CellSource source(profile, names);
  std::vector<bool> seen(profile.threads.size());
  const bool several = std::ranges::any_of(profile.entries, [&](const Profile::Entry& entry) {
    if (seen[entry.thread]) return false;
    seen[entry.thread] = true;
    return source.usual_comm(profile.threads[entry.thread], true) !=
           source.usual_comm(profile.threads[profile.entries[0].thread], true);
  });
  const auto of_thread = [&](const Profile::Thread& thread) {
    return several ? std::optional(flame_mark(source.usual_comm(thread, true))) : std::nullopt;
  };
  const auto of_frame = [&](ShownFrame frame) -> FlameFrame {
    const FunctionName& name = frame.name(names);
    if (!frame.function) return flame_mark(name.full);
    const Profile::Binary& binary = profile.images[profile.functions[*frame.function].image];
    const auto kind = name.in_kernel                                                      ? FlameFrame::Kind::Kernel
                      : binary.image.is_jit() || binary.image.kind == Image::Kind::Source ? FlameFrame::Kind::Jit
                                                                                          : FlameFrame::Kind::User;
    return {printable(name.full), name.shown, printable(binary.name), kind, frame.inlined};
  };
  std::vector<u32> events(profile.events.size());
  std::iota(events.begin(), events.end(), 0);
  return {profile, events, of_thread, of_frame};
}

}  // namespace prof
