// Compresses what it is given into one gzip stream.
#pragma once

#include <memory>

#include "base/sink.h"

struct z_stream_s;

namespace prof {

class GzipWriter {
 public:
  static Result<GzipWriter> start(Sink& out);

  void write(std::string_view bytes) { compress(bytes, false); }
  void finish() { compress({}, true); }

 private:
  struct Closer {
    void operator()(z_stream_s* stream) const;
  };
  GzipWriter(Sink& out, std::unique_ptr<z_stream_s, Closer> stream) : out_(out), stream_(std::move(stream)) {}
  void compress(std::string_view bytes, bool last);

  Sink& out_;
  std::unique_ptr<z_stream_s, Closer> stream_;
};

}  // namespace prof
