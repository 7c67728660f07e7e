#include "perfdata/sampled_binaries.h"

#include <climits>
#include <set>

#include "base/cursor.h"

namespace prof {

void list_sampled_binaries(std::span<const Attachment> attachments, Metadata& metadata) {
  constexpr u64 kFileImage = 1;
  std::set<std::pair<std::string, Buffer>> listed;
  for (const BuildIdEntry& entry : metadata.build_ids) listed.emplace(entry.path, entry.id);
  for (const Attachment& attachment : attachments) {
    if (attachment.kind != AttachmentKind::Names && attachment.kind != AttachmentKind::Functions) continue;
    Cursor image(as_bytes(Cursor(attachment.content).text()));
    const bool is_file = image.varint() == kFileImage;
    const std::string_view path = image.text();
    const Bytes id = as_bytes(image.text());
    if (!is_file || id.empty() || path.size() > PATH_MAX || image.overran()) continue;
    BuildIdEntry entry{std::string(path), Buffer(id.begin(), id.end())};
    if (listed.emplace(entry.path, entry.id).second) metadata.build_ids.push_back(std::move(entry));
  }
}

}  // namespace prof
