#include "export/gzip_writer.h"

#include <zlib.h>

#include <array>

namespace prof {

void GzipWriter::Closer::operator()(z_stream_s* stream) const {
  ::deflateEnd(stream);
  delete stream;
}

Result<GzipWriter> GzipWriter::start(Sink& out) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  std::unique_ptr<z_stream_s, Closer> stream(new z_stream_s{});
  const int status = deflateInit2(stream.get(), Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY);
  if (status != Z_OK) return fail(fmt::format("cannot start gzip: {}", ::zError(status)));
  return GzipWriter(out, std::move(stream));
}

void GzipWriter::compress(std::string_view bytes, bool last) {
  std::array<char, 32 << 10> buffer{};
  stream_->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream_->avail_in = static_cast<uInt>(bytes.size());
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_->avail_out = static_cast<uInt>(buffer.size());
    ::deflate(stream_.get(), last ? Z_FINISH : Z_NO_FLUSH);
    out_.write({buffer.data(), buffer.size() - stream_->avail_out});
  } while (stream_->avail_out == 0);
}

}  // namespace prof
