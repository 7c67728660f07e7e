#include "perfdata/call_notes.h"

#include "base/packing.h"

namespace prof {

Attachment encode_call_notes(const CallNotes& notes) {
  Attachment attachment{AttachmentKind::TimedCalls};
  Packer{Encoder(attachment.content)}(notes.least_ns, notes.spans);
  return attachment;
}

CallNotes decode_call_notes(std::span<const Attachment> attachments) {
  const auto found = std::ranges::find(attachments, AttachmentKind::TimedCalls, &Attachment::kind);
  if (found == attachments.end()) return {};
  CallNotes notes;
  Unpacker take{Cursor(found->content)};
  take(notes.least_ns, notes.spans);
  return take.in.overran() ? CallNotes() : notes;
}

}  // namespace prof
