// prof's own data in a recording. It travels in records of a type that perf has retired and ignores.
#pragma once

#include "perfdata/metadata.h"

namespace prof {

enum class AttachmentKind : u32 {
  Metadata = 1,  // at the start and, complete, at the end
  End = 2,
  Names = 3,  // of one image
  Jit = 4,
  Episode = 5,
  Vdso = 6,
  Wall = 8,
  Origin = 7,  // of a plain copy
  // Stored as the run goes, for a recording that will not get its Names and its Jit.
  Functions = 9,
  JitPart = 10,
  JitNotices = 11,  // the kinds and figures of the warnings in Jit
  TimedCalls = 12,
  Locks = 13,
};

struct Attachment {
  AttachmentKind kind{};
  Buffer content;
};

// Appends as many records as `content` needs.
void encode_attachment(AttachmentKind kind, Bytes content, Buffer& out);
bool is_attachment(Record record);

class AttachmentAssembler {
 public:
  // The attachment, when `record` is its last piece and none was missing.
  std::optional<Attachment> add(Record record);

 private:
  Attachment partial_;
};

Buffer encode_metadata(const Metadata& metadata);
std::optional<Metadata> decode_metadata(Bytes content);

// Vouches for the bytes outside the blocks, which only other readers use.
struct EndMark {
  u64 trailer_size = 0;
  u64 checksum = 0;
};

u64 outer_checksum(Bytes preamble, Bytes trailer);

}  // namespace prof
