// What a recording of wall time says of the causes of waits.
//
// A sample of a switch has in its address field the futex that the thread seems to wait for, or 0. With --wakers there
// are two kinds of sched:sched_waking sample. One is taken on every CPU, with kernel frames alone, and has kNoTask for
// the ids of a task outside the target. The other is taken only in the target's threads, with their whole stacks.
#pragma once

#include "base/packing.h"
#include "perfdata/attachment.h"

namespace prof {

inline constexpr std::string_view kWakingEvent = "sched:sched_waking";
// In a tracepoint's common_flags: a hard interrupt, a soft one, or an NMI.
inline constexpr u8 kInterruptFlags = 0x08 | 0x10 | 0x40;

inline bool hit_in_interrupt(Bytes payload) { return payload.size() > 2 && (payload[2] & kInterruptFlags) != 0; }

inline bool takes_user_frames(const Attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_CALLCHAIN) && (!attr.exclude_callchain_user || attr.sample_stack_user != 0);
}

// From the first two arguments of a system call. Other calls can have the like, so only kernel frames make it certain.
inline u64 futex_waited_for(u64 address, u64 operation) {
  // WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI and LOCK_PI2, with or without the flags PRIVATE and CLOCK_REALTIME.
  constexpr u32 kWaits = 1U << 0 | 1U << 6 | 1U << 9 | 1U << 11 | 1U << 13;
  const u32 command = static_cast<u32>(operation) & ~u32{0x180};
  return command < 32 && (kWaits >> command & 1) != 0 && address >= 4096 && address % 4 == 0 ? address : 0;
}

// A recording may have several, which add up.
struct LockNotes {
  // Of a thread that was waiting when the recording began.
  struct Wait {
    u32 tid = 0;
    u64 address = 0;
    u64 seen_ns = 0;
  };

  std::map<std::string, std::map<u64, std::string>> names;  // by identity_of(image) and VariablePlace::key()
  std::vector<Wait> waits;
};

void packed_fields(MaybeConst<LockNotes::Wait> auto& wait, auto&& visit) {
  visit(wait.tid, wait.address, wait.seen_ns);
}

// None for notes that are empty.
inline std::vector<Attachment> encode_lock_notes(const LockNotes& notes) {
  if (notes.names.empty() && notes.waits.empty()) return {};
  Attachment attachment{AttachmentKind::Locks};
  Packer{Encoder(attachment.content)}(notes.names, notes.waits);
  return {std::move(attachment)};
}

inline LockNotes decode_lock_notes(std::span<const Attachment> attachments) {
  LockNotes notes;
  for (const Attachment& attachment : attachments) {
    if (attachment.kind == AttachmentKind::Locks) Unpacker{Cursor(attachment.content)}(notes.names, notes.waits);
  }
  return notes;
}

}  // namespace prof
