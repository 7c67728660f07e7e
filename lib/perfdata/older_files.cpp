#include "perfdata/older_files.h"

#include <algorithm>

#include "base/notice.h"

namespace prof {
namespace {

// How the warnings began while only their words were stored.
constexpr std::pair<std::string_view, NoticeKind> kOldOpenings[] = {
    {"kernel time is not shown: ", NoticeKind::KernelHidden},
    {"waits are timed but have no stacks", NoticeKind::StacklessWaits},
    {"this machine cannot sample ", NoticeKind::ClockFallback},
    {"the mappings of process ", NoticeKind::ClosedMappings},
    {"wake-ups are not recorded", NoticeKind::NoWakeUps},
    {"each ring buffer has ", NoticeKind::RingsShrunk},
    {"ring buffers have ", NoticeKind::RingsShrunk},
};

RunExtent infer_extent(const Metadata& metadata) {
  // Only a recording of a command of its own starts at an exec. After a delay, only the tracking event does.
  const auto starts_at_exec = [](const RecordedEvent& one) { return one.attr.enable_on_exec && !is_dummy(one.attr); };
  const auto has_flag = [&words = metadata.command_line](std::string_view flag) {
    return std::any_of(words.begin(), std::ranges::find(words, "--"),
                       [&](const std::string& word) { return word.starts_with(flag); });
  };
  const bool launched = std::ranges::any_of(metadata.events, starts_at_exec);
  return {.target = launched ? RunExtent::Target::Command : RunExtent::Target::Unknown,
          .ending = has_flag("--duration") ? RunExtent::Ending::Other : RunExtent::Ending::CommandExited,
          .partial = has_flag("--control")};
}

}  // namespace

void complete_older_metadata(Metadata& metadata) {
  for (Notice& notice : metadata.notices) {
    for (const auto& [opening, kind] : kOldOpenings) {
      if (notice.kind == NoticeKind::Text && notice.message.starts_with(opening)) notice.kind = kind;
    }
    metadata.rings_shrunk |= notice.kind == NoticeKind::RingsShrunk;
  }
  if (metadata.extent.target == RunExtent::Target::Unknown) metadata.extent = infer_extent(metadata);
}

}  // namespace prof
