// perf's own compression: one endless zstd frame that runs through all its COMPRESSED records, so it can only be
// decoded in order. A record inside may straddle two of them.
#pragma once

#include <functional>
#include <memory>

#include "base/result.h"
#include "records/record.h"

struct ZSTD_DCtx_s;

namespace prof {

inline bool is_compressed(Record record) {
  return record.type() == kRecordCompressed || record.type() == kRecordCompressed2;
}

// Fails when `content_size` is more than any real records of `compressed_size` give.
Status check_expansion(u64 compressed_size, u64 content_size, u64 ratio_limit);

class ZstdStream {
 public:
  ZstdStream();

  // Passes on the whole records that `compressed` completes, in runs of bounded size. After an error the rest of
  // the stream is lost.
  Status expand(Record compressed, const std::function<void(Bytes records)>& visit);
  // The error was a limit of prof's, not damage.
  bool passed_limit() const { return passed_limit_; }
  bool inside_record() const { return held_ != 0; }

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Buffer buffer_;
  size_t held_ = 0;  // the start of a record, at the front of the buffer
  u64 bytes_in_ = 0;
  u64 bytes_out_ = 0;
  bool passed_limit_ = false;
};

}  // namespace prof
