#include "perfdata/wall_notes.h"

#include "base/packing.h"

namespace prof {

constexpr u64 kWallOpening = 0;
constexpr u64 kWallClosing = 1;

// Its chain follows, as whole words.
void packed_fields(MaybeConst<PresentThread> auto& thread, auto&& visit) {
  visit(thread.event, thread.pid, thread.tid, thread.cgroup, thread.seen_ns, thread.blocked);
}

void packed_fields(MaybeConst<WallClosing> auto& closing, auto&& visit) {
  visit(closing.start_ns, closing.end_ns, closing.lost_by_cpu, closing.members);
}

Attachment encode_wall_notes(const WallOpening& opening) {
  Attachment attachment{AttachmentKind::Wall};
  Packer put{Encoder(attachment.content)};
  put(kWallOpening, opening.start_ns, opening.threads.size());
  for (const PresentThread& thread : opening.threads) put(thread, std::string(as_text(Words(thread.chain).bytes())));
  put(opening.has_all_registers);
  return attachment;
}

Attachment encode_wall_notes(const WallClosing& closing) {
  Attachment attachment{AttachmentKind::Wall};
  Packer{Encoder(attachment.content)}(kWallClosing, closing);
  return attachment;
}

WallNotes decode_wall_notes(std::span<const Attachment> attachments) {
  WallNotes notes;
  for (const Attachment& attachment : attachments) {
    if (attachment.kind != AttachmentKind::Wall) continue;
    Unpacker take{Cursor(attachment.content)};
    Cursor& in = take.in;
    const u64 part = in.varint();
    if (part == kWallOpening) {
      notes.opening = {in.varint()};
      for (size_t left = in.count(); left > 0 && !in.overran(); --left) {
        PresentThread& thread = notes.opening->threads.emplace_back();
        take(thread);
        const Words chain(as_bytes(in.text()));
        for (size_t index = 0; index < chain.size(); ++index) thread.chain.push_back(chain[index]);
      }
      if (in.remaining() != 0) take(notes.opening->has_all_registers);
      if (in.overran()) notes.opening.reset();
    } else if (part == kWallClosing) {
      take(notes.closing.emplace());
      for (auto& [event, tids] : notes.closing->members) std::sort(tids.begin(), tids.end());
      if (in.overran()) notes.closing.reset();
    }
  }
  return notes;
}

}  // namespace prof
