#include "perfdata/wall_notes.h"

namespace prof {
namespace {

constexpr u64 kWallOpening = 0;
constexpr u64 kWallClosing = 1;

u32 narrow_varint(Cursor& in) { return static_cast<u32>(in.varint()); }

WallOpening decode_wall_opening(Cursor& in) {
  WallOpening opening{in.varint()};
  for (size_t left = in.count(); left > 0 && !in.overran(); --left) {
    PresentThread thread{narrow_varint(in), narrow_varint(in), narrow_varint(in),
                         in.varint(),       in.varint(),       in.varint() != 0};
    const Words chain(as_bytes(in.text()));
    for (size_t index = 0; index < chain.size(); ++index) thread.chain.push_back(chain[index]);
    opening.threads.push_back(std::move(thread));
  }
  return opening;
}

WallClosing decode_wall_closing(Cursor& in) {
  WallClosing closing{in.varint(), in.varint()};
  for (size_t left = in.count(); left > 0 && !in.overran(); --left) {
    const u32 cpu = narrow_varint(in);
    closing.lost_by_cpu[cpu] = in.varint();
  }
  for (size_t left = in.count(); left > 0 && !in.overran(); --left) {
    std::vector<u32>& tids = closing.members[narrow_varint(in)];
    for (size_t count = in.count(); count > 0; --count) tids.push_back(narrow_varint(in));
    std::sort(tids.begin(), tids.end());
  }
  return closing;
}

}  // namespace

Attachment encode_wall_notes(const WallOpening& opening) {
  Attachment attachment{AttachmentKind::Wall};
  Encoder out(attachment.content);
  for (const u64 number : {kWallOpening, opening.start_ns, u64{opening.threads.size()}}) out.varint(number);
  for (const PresentThread& thread : opening.threads) {
    for (const u32 number : {thread.event, thread.pid, thread.tid}) out.varint(number);
    for (const u64 number : {thread.cgroup, thread.seen_ns, u64{thread.blocked}}) out.varint(number);
    out.text(as_text(Words(thread.chain).bytes()));
  }
  return attachment;
}

Attachment encode_wall_notes(const WallClosing& closing) {
  Attachment attachment{AttachmentKind::Wall};
  Encoder out(attachment.content);
  for (const u64 number : {kWallClosing, closing.start_ns, closing.end_ns, u64{closing.lost_by_cpu.size()}})
    out.varint(number);
  for (const auto& [cpu, lost] : closing.lost_by_cpu) {
    out.varint(cpu);
    out.varint(lost);
  }
  out.varint(closing.members.size());
  for (const auto& [event, tids] : closing.members) {
    out.varint(event);
    out.varint(tids.size());
    for (const u32 tid : tids) out.varint(tid);
  }
  return attachment;
}

WallNotes decode_wall_notes(std::span<const Attachment> attachments) {
  WallNotes notes;
  for (const Attachment& attachment : attachments) {
    if (attachment.kind != AttachmentKind::Wall) continue;
    Cursor in(attachment.content);
    const u64 part = in.varint();
    if (part == kWallOpening) {
      notes.opening = decode_wall_opening(in);
      if (in.overran()) notes.opening.reset();
    } else if (part == kWallClosing) {
      notes.closing = decode_wall_closing(in);
      if (in.overran()) notes.closing.reset();
    }
  }
  return notes;
}

}  // namespace prof
