#include "perfdata/zstd_stream.h"

#include <zstd.h>

namespace prof {
namespace {

constexpr size_t kBufferSize = size_t{320} << 10;
// The most repetitive real recordings, 64 KB stack copies of an idle thread, shrink about 2,000 times.
constexpr u64 kRatioLimit = 8192;
constexpr u64 kAlwaysAllowed = u64{64} << 20;

}  // namespace

ZstdStream::ZstdStream() : context_(nullptr, ZSTD_freeDCtx) {}

Status ZstdStream::expand(Record compressed, const std::function<void(Bytes records)>& visit) {
  if (!context_) context_.reset(ZSTD_createDCtx());
  if (!context_) throw std::bad_alloc();
  buffer_.resize(kBufferSize);

  Cursor body(compressed.body());
  const Bytes payload = compressed.type() == kRecordCompressed2 ? body.bytes(body.u64()) : body.rest();
  if (body.overran()) return fail("a compressed record is shorter than it claims");
  bytes_in_ += payload.size();

  ZSTD_inBuffer in{payload.data(), payload.size(), 0};
  for (bool more = true; more;) {
    ZSTD_outBuffer out{buffer_.data(), buffer_.size(), held_};
    const size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_isError(result)) return fail(fmt::format("zstd says: {}", ZSTD_getErrorName(result)));
    more = in.pos < in.size || out.pos == out.size;
    bytes_out_ += out.pos - held_;
    if (bytes_out_ > kAlwaysAllowed + bytes_in_ * kRatioLimit) {
      return fail(fmt::format("it expands more than {} times, which is prof's limit", kRatioLimit));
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
