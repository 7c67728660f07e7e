#include "perfdata/zstd_stream.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "base/decompressor.h"
#include "base/units.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr size_t kOutputBufferSize = size_t{320} << 10;

}  // namespace

Status check_expansion(u64 compressed_size, u64 content_size, u64 ratio_limit) {
  if (content_size <= kRecordExpansionAllowance + compressed_size * ratio_limit) return {};
  return fail(fmt::format("its records expand more than {} times, which is prof's limit", format_count(ratio_limit)));
}

ZstdStream::ZstdStream() : context_(nullptr, ZSTD_freeDCtx) {}

Status ZstdStream::expand(Record compressed, const std::function<void(Bytes records)>& visit) {
  if (!context_) {
    context_.reset(ZSTD_createDCtx());
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kWindowLogLimit);
  }
  buffer_.resize(kOutputBufferSize);

  Cursor body(compressed.body());
  const Bytes payload = compressed.type() == kRecordCompressed2 ? body.bytes(body.u64()) : body.rest();
  if (body.overran()) return fail("a compressed record is shorter than it claims");
  bytes_in_ += payload.size();

  ZSTD_inBuffer in{payload.data(), payload.size(), 0};
  for (bool more = true; more;) {
    ZSTD_outBuffer out{buffer_.data(), buffer_.size(), held_};
    const size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      passed_limit_ = true;
      return fail(
          fmt::format("its records need a window of more than {}, which is prof's limit", format_size(kWindowLimit)));
    }
    if (ZSTD_isError(result)) return fail(fmt::format("zstd says: {}", ZSTD_getErrorName(result)));
    more = in.pos < in.size || out.pos == out.size;
    bytes_out_ += out.pos - held_;
    if (Status allowed = check_expansion(bytes_in_, bytes_out_, kRecordExpansionLimit); !allowed) {
      passed_limit_ = true;
      return allowed;
    }

    size_t whole = 0;
    for (const Record record : Records(Bytes(buffer_).first(out.pos))) whole += record.size();
    if (whole != 0) visit(Bytes(buffer_).first(whole));
    held_ = out.pos - whole;
    std::memmove(buffer_.data(), buffer_.data() + whole, held_);
    if (held_ >= kRecordHeaderSize && Record::claimed_size(buffer_) < kRecordHeaderSize) {
      return fail("a record inside has an impossible size");
    }
  }
  return {};
}

}  // namespace prof
