#include "perfdata/copy_origin.h"

#include <algorithm>

namespace prof {

Attachment describe_origin(const Survey& original) {
  Attachment origin{AttachmentKind::Origin};
  Encoder out(origin.content);
  out.varint(original.modified_ns);
  out.varint(original.lost.samples);
  out.varint(original.lost.side_band);
  out.varint(original.lost.maybe_by_timer);
  return origin;
}

void apply_origin(std::vector<Attachment>& attachments, Survey& copy) {
  const auto origin = std::ranges::find(attachments, AttachmentKind::Origin, &Attachment::kind);
  if (origin == attachments.end()) return;
  Cursor in(origin->content);
  const u64 modified_ns = in.varint();
  Losses lost = copy.lost;
  lost.samples = in.varint();
  lost.side_band = in.varint();
  lost.maybe_by_timer = in.varint() != 0;
  if (in.overran()) {
    copy.damage.push_back({"what it says of the recording that it was copied from is malformed"});
  } else {
    copy.modified_ns = modified_ns;
    copy.lost = lost;
  }
  attachments.erase(origin);
}

}  // namespace prof
