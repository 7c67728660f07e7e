#include "perfdata/copy_origin.h"

#include <algorithm>

#include "base/packing.h"

namespace prof {

Attachment describe_origin(const Survey& original) {
  Attachment origin{AttachmentKind::Origin};
  const Losses& lost = original.lost;
  Packer{Encoder(origin.content)}(original.modified_ns, lost.samples, lost.side_band, lost.maybe_by_timer);
  return origin;
}

void apply_origin(std::vector<Attachment>& attachments, Survey& copy) {
  const auto origin = std::ranges::find(attachments, AttachmentKind::Origin, &Attachment::kind);
  if (origin == attachments.end()) return;
  Unpacker take{Cursor(origin->content)};
  u64 modified_ns = 0;
  Losses lost = copy.lost;
  take(modified_ns, lost.samples, lost.side_band, lost.maybe_by_timer);
  if (take.in.overran()) {
    copy.damage.push_back({"what it says of the recording that it was copied from is malformed"});
  } else {
    copy.modified_ns = modified_ns;
    copy.lost = lost;
  }
  attachments.erase(origin);
}

}  // namespace prof
