// A Profile in the formats of other profile viewers. The same Profile always gives the same bytes.
#pragma once

#include "base/sink.h"
#include "export/exported_events.h"
#include "profile/function_names.h"

namespace prof {

struct StackExport {
  const Profile& profile;
  std::span<const ExportedEvent> events;
  NameForm form = NameForm::Short;
  std::string title;
  std::vector<std::string> comments;  // on the profile's quality
  u64 started_unix_s = 0;             // each 0 when unknown
  u64 duration_ns = 0;
  bool by_period = false;                  // for folded stacks, which otherwise count samples
  std::vector<Notice>* notices = nullptr;  // gets what the format cannot say
};

// "comm;outermost;leaf COUNT" for each distinct stack. It takes one event.
Status write_folded(Sink& out, const StackExport& source);
// One of speedscope's sampled profiles for each event.
Status write_speedscope(Sink& out, const StackExport& source);
// pprof's profile.proto in gzip, with two sample types for each event.
Status write_pprof(Sink& out, const StackExport& source);

}  // namespace prof
