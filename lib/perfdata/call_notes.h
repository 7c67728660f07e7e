// What a recording of timed calls holds beyond its samples.
#pragma once

#include "perfdata/attachment.h"

namespace prof {

struct CallNotes {
  u64 least_ns = 0;                // faster calls have no sample
  std::vector<std::string> spans;  // their names, by TimedCall::span
};

Attachment encode_call_notes(const CallNotes& notes);
// Empty ones, if the file has lost them.
CallNotes decode_call_notes(std::span<const Attachment> attachments);

}  // namespace prof
