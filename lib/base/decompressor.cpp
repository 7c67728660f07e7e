#include "base/decompressor.h"

#include <lzma.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/cursor.h"

namespace prof {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b\x08";
constexpr std::string_view kXzMagic = "\3757zXZ";

// Tapes and some uploaders pad a file with zeros.
void skip_zero_padding(Bytes& in) {
  while (!in.empty() && in.front() == 0) in = in.subspan(1);
}

class GzipDecompressor : public Decompressor {
 public:
  static constexpr int kGzipWrapper = 16;

  explicit GzipDecompressor(int wrapper) {
    if (inflateInit2(&stream_, MAX_WBITS + wrapper) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecompressor() override { inflateEnd(&stream_); }

  std::string_view name() const override { return "gzip"; }
  State step(Bytes& in, std::span<u8>& room) override {
    if (between_) skip_zero_padding(in);
    if (between_ && in.empty()) return State::Between;
    stream_.next_in = in.data();
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = room.data();
    stream_.avail_out = static_cast<uInt>(room.size());
    const int result = inflate(&stream_, Z_NO_FLUSH);
    in = in.last(stream_.avail_in);
    room = room.last(stream_.avail_out);
    between_ = result == Z_STREAM_END;
    if (between_) inflateReset(&stream_);
    return between_ ? State::Between : result == Z_OK || result == Z_BUF_ERROR ? State::Inside : State::Corrupt;
  }

 private:
  z_stream stream_{};
  bool between_ = false;
};

class XzDecompressor : public Decompressor {
 public:
  ~XzDecompressor() override { lzma_end(&stream_); }

  std::string_view name() const override { return "xz"; }
  State step(Bytes& in, std::span<u8>& room) override {
    constexpr u64 kDecoderOverhead = u64{1} << 20;
    if (between_) {
      skip_zero_padding(in);
      if (in.empty()) return State::Between;
      if (lzma_stream_decoder(&stream_, kWindowLimit + kDecoderOverhead, 0) != LZMA_OK) throw std::bad_alloc();
    }
    stream_.next_in = in.data();
    stream_.avail_in = in.size();
    stream_.next_out = room.data();
    stream_.avail_out = room.size();
    const lzma_ret result = lzma_code(&stream_, LZMA_RUN);
    in = in.last(stream_.avail_in);
    room = room.last(stream_.avail_out);
    if (result == LZMA_MEM_ERROR) throw std::bad_alloc();
    if (result == LZMA_MEMLIMIT_ERROR) return State::WindowTooLarge;
    between_ = result == LZMA_STREAM_END;
    return between_ ? State::Between : result == LZMA_OK || result == LZMA_BUF_ERROR ? State::Inside : State::Corrupt;
  }

 private:
  lzma_stream stream_ = LZMA_STREAM_INIT;
  bool between_ = true;
};

class ZstdDecompressor : public Decompressor {
 public:
  ZstdDecompressor() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kWindowLogLimit);
  }

  std::string_view name() const override { return "zstd"; }
  State step(Bytes& in, std::span<u8>& room) override {
    if (between_ && in.empty()) return State::Between;
    ZSTD_inBuffer source{in.data(), in.size(), 0};
    ZSTD_outBuffer target{room.data(), room.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &target, &source);
    in = in.subspan(source.pos);
    room = room.subspan(target.pos);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) return State::WindowTooLarge;
    between_ = result == 0;
    return between_ ? State::Between : ZSTD_isError(result) ? State::Corrupt : State::Inside;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool between_ = false;
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::of(Format format) {
  if (format == Format::Xz) return std::make_unique<XzDecompressor>();
  if (format == Format::Zstd) return std::make_unique<ZstdDecompressor>();
  return std::make_unique<GzipDecompressor>(format == Format::Gzip ? GzipDecompressor::kGzipWrapper : 0);
}

std::unique_ptr<Decompressor> Decompressor::for_file(Bytes head) {
  if (as_text(head).starts_with(kGzipMagic)) return of(Format::Gzip);
  if (as_text(head).starts_with(kXzMagic)) return of(Format::Xz);
  const u32 magic = Cursor(head).u32();
  const bool is_zstd = magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
  return is_zstd ? of(Format::Zstd) : nullptr;
}

u64 time_before_compression(Bytes head) {
  Cursor in(head);
  return as_text(in.bytes(4)).starts_with(kGzipMagic) ? in.u32() : 0;
}

}  // namespace prof
