// Writes a recording so that, at any moment, what is in the file can be read: by prof, and by stock perf.
#pragma once

#include <mutex>

#include "perfdata/attachment.h"
#include "perfdata/aux_chunk.h"
#include "perfdata/block.h"
#include "perfdata/layout.h"
#include "perfdata/output_file.h"

namespace prof {

// Any thread may write. After one write has failed, every later one fails alike.
class Writer {
 public:
  // Level 0 is no compression. The events in `metadata` are final. `output` must outlive the writer.
  static Result<std::unique_ptr<Writer>> start(const OutputFile& output, Metadata metadata, int level);

  // For threads that compress for themselves.
  BlockEncoder make_encoder() const { return BlockEncoder(level_); }
  Status write_blocks(std::span<u8> blocks);

  Status write_records(Bytes records);
  // A stretch of a hardware trace. The size of `chunk` and its place in the file are ignored.
  Status write_trace(const AuxChunk& chunk, Bytes trace);
  Status attach(std::span<const Attachment> attachments);
  // Replaces what the file has said of itself so far. No other thread may be writing.
  Status update_metadata(Metadata metadata);
  // Says that no record older than the previous round's newest is still to come.
  Status finish_round();

  // Once no other thread writes.
  Status finish(Metadata metadata);

  u64 size() const;

 private:
  Writer(const OutputFile& output, int level);
  void note_compression(Metadata& metadata) const;
  Status append(Bytes bytes);
  Status cover_appended();
  Status check(Status status);

  const OutputFile& output_;
  const int level_;
  const u32 recording_;
  Buffer preamble_;  // everything before the first block
  FileHeader header_;

  mutable std::mutex mutex_;
  u32 sequence_ = 0;
  u64 size_ = 0;
  u64 content_size_ = 0;
  u32 sequence_at_round_[2] = {0, 0};
  std::vector<FileSection> trace_index_;  // of the AUXTRACE records
  Status status_;
};

}  // namespace prof
