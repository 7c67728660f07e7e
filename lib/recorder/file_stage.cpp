#include "recorder/file_stage.h"

namespace prof {

Status FileStage::consume(Bytes records) {
  if (pending_.size() + records.size() > kFrameContentLimit) PROF_TRY(flush());
  if (pending_.empty() && records.size() > kFrameContentLimit * 3 / 4) return write(records);
  Encoder(pending_).bytes(records);
  return {};
}

Status FileStage::flush() {
  if (pending_.empty()) return {};
  Status written = write(pending_);
  pending_.clear();
  return written;
}

Status FileStage::write(Bytes records) {
  blocks_.clear();
  encoder_.encode(records, blocks_);
  return writer_.write_blocks(blocks_);
}

}  // namespace prof
