#include "perfdata/spool.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "base/decompressor.h"
#include "base/file.h"
#include "base/units.h"
#include "perfdata/block.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr size_t kSpoolStep = size_t{256} << 10;
constexpr const char* kNeedsRoom = "set TMPDIR to a directory with more room";
constexpr const char* kDecompressYourself = "if you trust it, decompress it yourself and name the result";

// A tenth of the free space is left to the machine's own work.
u64 room_to_spool(int fd) {
  struct statvfs space {};
  if (::fstatvfs(fd, &space) != 0 || space.f_blocks == 0) return ~u64{0};
  return u64{space.f_bavail} * space.f_frsize / 10 * 9;
}

class Spooler {
 public:
  Spooler(int source, Fd file) : source_(source), result_{std::move(file)}, room_(room_to_spool(result_.fd.get())) {}

  Result<Spooled> run() && {
    Bytes in = PROF_TRY(read_more());
    result_.original_unix_s = time_before_compression(in);
    if (const std::unique_ptr<Decompressor> decompressor = Decompressor::for_file(in)) {
      PROF_TRY(decompress(*decompressor, in));
    } else {
      for (; !in.empty() && wants_more(); in = PROF_TRY(read_more())) PROF_TRY(append(in));
    }
    return std::move(result_);
  }

 private:
  // A whole step, unless the source ends.
  Result<Bytes> read_more() {
    size_t held = 0;
    while (held < buffer_.size()) {
      const ssize_t size = ::read(source_, &buffer_[held], buffer_.size() - held);
      if (size == 0) break;
      if (size < 0 && errno != EINTR) return fail_errno(errno, "cannot read it");
      held += static_cast<size_t>(std::max<ssize_t>(size, 0));
    }
    result_.source_size += held;
    return Bytes(buffer_).first(held);
  }

  Status decompress(Decompressor& decompressor, Bytes in) {
    using State = Decompressor::State;
    Buffer out(kSpoolStep);
    while (wants_more()) {
      if (in.empty()) in = PROF_TRY(read_more());
      const bool ended = in.empty();
      std::span<u8> room = out;
      const State state = decompressor.step(in, room);
      PROF_TRY(append(Bytes(out).first(out.size() - room.size())));
      if (result_.size > kFileExpansionAllowance + (result_.source_size - in.size()) * kFileExpansionLimit) {
        return fail(fmt::format("its {} data expands more than {} times, which is prof's limit", decompressor.name(),
                                kFileExpansionLimit),
                    kDecompressYourself);
      }
      if (state == State::WindowTooLarge) {
        return fail(fmt::format("its {} data needs a window of more than {}, which is prof's limit",
                                decompressor.name(), format_size(kWindowLimit)),
                    kDecompressYourself);
      }
      if (state == State::Corrupt) {
        result_.damage = {fmt::format("its {} data is damaged", decompressor.name()),
                          "what came out of it may be incomplete or wrong; copy it again"};
        break;
      }
      if (!ended || room.size() != out.size()) continue;
      if (state == State::Inside) {
        result_.damage = {fmt::format("its {} data is cut short", decompressor.name()),
                          "copy it again if the original is whole"};
      }
      break;
    }
    return {};
  }

  bool wants_more() const { return saw_magic_ || result_.size <= kPreambleLimit; }

  Status append(Bytes bytes) {
    for (const std::string_view magic : {kFileMagic, kLegacyMagic, kSealMagic}) {
      saw_magic_ = saw_magic_ || as_text(bytes).find(magic) != std::string_view::npos;
    }
    result_.size += bytes.size();
    if (result_.size > room_) {
      return fail(fmt::format("its temporary copy needs more than the {} that can be spared", format_size(room_)),
                  kNeedsRoom);
    }
    const Status written = write_all(result_.fd.get(), bytes);
    if (written) return {};
    return fail_errno(written.error().errno_value, "cannot copy it to a temporary file", kNeedsRoom);
  }

  int source_;
  Spooled result_;
  u64 room_;
  Buffer buffer_ = Buffer(kSpoolStep);
  bool saw_magic_ = false;
};

}  // namespace

// /var/tmp, as /tmp is often memory and a recording may be larger than that.
Result<Fd> make_spool() {
  const char* const chosen = std::getenv("TMPDIR");
  int error = 0;
  for (const char* directory : {chosen, "/var/tmp", "/tmp"}) {
    if (directory == nullptr) continue;
    std::string path = fmt::format("{}/prof-XXXXXX", directory);
    Fd file(::mkostemp(path.data(), O_CLOEXEC));
    error = errno;
    if (!file) continue;
    ::unlink(path.c_str());
    return file;
  }
  return fail_errno(error, "cannot make a temporary file", "set TMPDIR to a directory that you can write to");
}

Result<Spooled> spool(int source) { return Spooler(source, PROF_TRY(make_spool())).run(); }

}  // namespace prof
