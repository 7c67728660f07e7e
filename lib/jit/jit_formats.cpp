#include "jit/jit_formats.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "base/units.h"

namespace prof {
namespace {

constexpr size_t kJitWindow = size_t{1} << 20;

// A view that slides along a file. Mapping it instead would let the writer crash us by truncating it.
class FileWindow {
 public:
  static Result<FileWindow> open(int fd) {
    struct stat status {};
    if (::fstat(fd, &status) != 0) return fail_errno(errno, "it cannot be examined");
    const auto size = static_cast<u64>(status.st_size);
    if (size > kLargestJitFile) {
      return fail(fmt::format("it holds {}, and the limit is {}", format_size(size), format_size(kLargestJitFile)));
    }
    return FileWindow(fd, size);
  }

  u64 size() const { return size_; }

  // At most kJitWindow bytes, and fewer than `count` at the end. Valid until the next call.
  Result<Bytes> at(u64 offset, u64 count) {
    if (offset >= size_) return Bytes();
    count = std::min({count, u64{kJitWindow}, size_ - offset});
    if (offset < start_ || offset + count > start_ + buffer_.size()) {
      start_ = offset;
      buffer_.resize(std::min<u64>(std::max<u64>(count, kJitWindow / 16), size_ - offset));
      buffer_.resize(PROF_TRY(read_at(fd_, offset, buffer_)));
    }
    return Bytes(buffer_).subspan(offset - start_, std::min<u64>(count, buffer_.size() - (offset - start_)));
  }

  u64 past_hole(u64 offset) const {
    const off_t data = ::lseek(fd_, static_cast<off_t>(offset), SEEK_DATA);
    return data >= 0 ? std::max(offset, static_cast<u64>(data)) : errno == ENXIO ? size_ : offset;
  }

 private:
  FileWindow(int fd, u64 size) : fd_(fd), size_(size) {}

  int fd_;
  u64 size_;
  u64 start_ = 0;
  Buffer buffer_;
};

std::span<const u64> sampled_in(const JitSelection& wanted, u64 start, u64 size) {
  if (size > std::min(kLargestJitFunction, ~start)) return {};
  const auto first = std::lower_bound(wanted.addresses.begin(), wanted.addresses.end(), start);
  return {first, std::lower_bound(first, wanted.addresses.end(), start + size)};
}

Status keep_function(JitFunction function, const JitSelection& wanted, JitListing& listing) {
  if (function.name.empty()) function.name = fmt::format("[unnamed code at {:#x}]", function.start);
  listing.memory += sizeof function + function.name.size();
  for (const JitFunction::Line& line : function.lines) listing.memory += sizeof line + line.file.size();
  if (listing.memory > wanted.room) {
    return fail(fmt::format("its entries for the sampled code need more than {}", format_size(wanted.room)));
  }
  listing.functions.push_back(std::move(function));
  return {};
}

std::optional<u64> take_hex_field(std::string_view& line) {
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
  const auto length =
      std::find_if(line.begin(), line.end(), [](char c) { return c == ' ' || c == '\t'; }) - line.begin();
  const std::string_view field = line.substr(0, length);
  line.remove_prefix(field.size());
  return parse_u64(field, 16);
}

// "7f3a2c001000 1a0 name, with spaces"
std::optional<JitFunction> parse_map_line(std::string_view line, const JitSelection& wanted) {
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const std::optional<u64> start = take_hex_field(line);
  const std::optional<u64> size = take_hex_field(line);
  if (!start || !size || sampled_in(wanted, *start, *size).empty()) return std::nullopt;
  const std::string_view name = trim(line.substr(0, line.find('\0'))).substr(0, kLongestJitName);
  return JitFunction{.start = *start, .size = *size, .name = std::string(name)};
}

// The offset after the next newline, if there is one.
Result<std::optional<u64>> end_of_line(FileWindow& file, u64 offset) {
  for (;;) {
    const std::string_view text = as_text(PROF_TRY(file.at(offset, 2 * kLongestJitName)));
    if (text.empty()) return std::nullopt;
    if (const size_t end = text.find('\n'); end != std::string_view::npos) return offset + end + 1;
    offset += text.size();
    if (text.back() == '\0') offset = file.past_hole(offset);
  }
}

class JitdumpReader {
 public:
  JitdumpReader(FileWindow file, const JitSelection& wanted, const JitClock& clock)
      : file_(std::move(file)), wanted_(wanted), clock_(clock) {}

  Result<JitListing> read() {
    for (u64 offset = PROF_TRY(read_header());;) {
      Cursor in(PROF_TRY(file_.at(offset, kRecordHeaderSize)));
      const Piece record{.type = in.u32(), .size = in.u32(), .time_ns = in.u64(), .offset = offset};
      // A writer that maps its file leaves zeros after the last record.
      if (in.overran() || record.size == 0 || record.size > file_.size() - offset) break;
      if (record.size < kRecordHeaderSize) return fail(fmt::format("it is damaged at byte {}", offset));
      if (record.type == kLoad) PROF_TRY(load(record));
      if (record.type == kMove) PROF_TRY(move(record));
      if (record.type == kDebugInfo) lines_ = record;
      offset += record.size;
    }
    if (!timed_) {
      for (JitFunction& function : listing_.functions) {
        function.dating = JitFunction::Dating::Unknown;
        function.loaded_ns = 0;
      }
    }
    return std::move(listing_);
  }

 private:
  static constexpr u32 kMagic = 0x4A695444;
  static constexpr u32 kHeaderSize = 40;
  static constexpr u64 kHardwareStamps = 1;
  static constexpr u32 kRecordHeaderSize = 16;
  static constexpr u32 kLoadFieldsSize = 40;
  static constexpr u32 kLoad = 0, kMove = 1, kDebugInfo = 2;
  static constexpr size_t kMostMovable = size_t{1} << 22;

  struct Piece {
    u32 type = 0;
    u32 size = 0;
    u64 time_ns = 0;
    u64 offset = 0;
  };
  struct Loaded {
    u64 index;
    u32 offset;
    u32 size;
  };

  Result<u64> read_header() {
    Cursor in(PROF_TRY(file_.at(0, kHeaderSize)));
    const u32 magic = in.u32();
    in.skip(4);  // version
    const u32 size = in.u32();
    in.skip(20);  // machine, padding, pid, time
    timed_ = !(in.u64() & kHardwareStamps);
    if (in.overran()) return file_.size();  // still in the writer's buffer
    if (magic != kMagic || size < kHeaderSize) return fail("it is not a jitdump of this byte order");
    return size;
  }

  Result<Cursor> body_of(const Piece& record, u64 most) {
    return Cursor(
        PROF_TRY(file_.at(record.offset + kRecordHeaderSize, std::min<u64>(record.size - kRecordHeaderSize, most))));
  }

  Result<std::string> name_in(const Piece& loading) {
    Cursor in = PROF_TRY(body_of(loading, kLoadFieldsSize + kLongestJitName));
    in.skip(kLoadFieldsSize);
    return std::string(in.padded_text(in.remaining()));
  }

  JitFunction placed(const Piece& record, u64 start, u64 size) {
    const u64 loaded_ns = record.time_ns - static_cast<u64>(clock_.ahead_ns);
    timed_ = timed_ && clock_.life.contains(loaded_ns);
    return {start, size, JitFunction::Dating::Timed, loaded_ns};
  }

  Status load(const Piece& record) {
    Cursor in = PROF_TRY(body_of(record, kLoadFieldsSize));
    in.skip(16);  // pid, tid, and the address again
    const u64 start = in.u64();
    const u64 size = in.u64();
    const u64 index = in.u64();
    if (in.overran()) return fail(fmt::format("it is damaged at byte {}", record.offset));
    if (loaded_.size() < kMostMovable) loaded_.push_back({index, static_cast<u32>(record.offset), record.size});
    const std::optional<Piece> lines = std::exchange(lines_, std::nullopt);
    if (sampled_in(wanted_, start, size).empty()) return {};
    JitFunction function = placed(record, start, size);
    function.name = PROF_TRY(name_in(record));
    if (lines) PROF_TRY(add_lines(*lines, function));
    return keep_function(std::move(function), wanted_, listing_);
  }

  Status move(const Piece& record) {
    Cursor in = PROF_TRY(body_of(record, 48));
    in.skip(24);  // pid, tid, the address again, and the old one
    const u64 start = in.u64();
    const u64 size = in.u64();
    const u64 index = in.u64();
    if (in.overran()) return fail(fmt::format("it is damaged at byte {}", record.offset));
    if (sampled_in(wanted_, start, size).empty()) return {};
    JitFunction function = placed(record, start, size);
    if (const Loaded* origin = find_loaded(index)) {
      function.name = PROF_TRY(name_in({.size = origin->size, .offset = origin->offset}));
    }
    return keep_function(std::move(function), wanted_, listing_);
  }

  // Writers count upwards, but threads may log out of turn, so the end of the list is sorted in now and then.
  const Loaded* find_loaded(u64 index) {
    const auto by_index = [](const Loaded& a, const Loaded& b) { return a.index < b.index; };
    auto fresh = loaded_.begin() + static_cast<std::ptrdiff_t>(sorted_);
    if (loaded_.end() - fresh > 1024) {
      std::stable_sort(fresh, loaded_.end(), by_index);
      const auto first = std::upper_bound(loaded_.begin(), fresh, *fresh, by_index);
      std::inplace_merge(first, fresh, loaded_.end(), by_index);
      sorted_ = loaded_.size();
      fresh = loaded_.end();
    }
    for (auto at = loaded_.end(); at != fresh; --at) {
      if (at[-1].index == index) return &at[-1];
    }
    const auto after = std::upper_bound(loaded_.begin(), fresh, Loaded{index, 0, 0}, by_index);
    return after != loaded_.begin() && after[-1].index == index ? &after[-1] : nullptr;
  }

  // Keeps the lines that hold a sampled address. A table larger than the window is left out.
  Status add_lines(const Piece& record, JitFunction& function) {
    Cursor in = PROF_TRY(body_of(record, kJitWindow));
    if (in.u64() != function.start) return {};
    struct Row {
      u64 offset;
      u32 number;
      std::string_view file;
    };
    std::vector<Row> rows;
    for (u64 left = in.u64(); left > 0 && !in.overran(); --left) {
      Row row{in.u64() - function.start, in.u32(), {}};
      in.skip(4);  // column
      row.file = in.c_string();
      if (row.file == "\xff" && !rows.empty()) row.file = rows.back().file;
      rows.push_back(row);
    }
    if (in.overran()) return {};
    // V8 and LLVM add the size of the ELF header that `perf inject` would put before the code.
    constexpr u64 kInjectedHeader = 0x40;
    if (std::all_of(rows.begin(), rows.end(), [](const Row& row) { return row.offset >= kInjectedHeader; })) {
      for (Row& row : rows) row.offset -= kInjectedHeader;
    }
    // Node 20 writes some tables with garbled file names, which put every later field out of step.
    if (std::any_of(rows.begin(), rows.end(), [&](const Row& row) { return row.offset > function.size; })) return {};
    std::erase_if(rows, [&](const Row& row) { return row.offset == function.size; });
    std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) { return a.offset < b.offset; });
    for (size_t at = 0; at < rows.size(); ++at) {
      const Row& row = rows[at];
      const u64 end = at + 1 < rows.size() ? rows[at + 1].offset : function.size;
      if (sampled_in(wanted_, function.start + row.offset, end - row.offset).empty()) continue;
      function.lines.push_back(
          {static_cast<u32>(row.offset), row.number, std::string(row.file.substr(0, kLongestJitName))});
    }
    return {};
  }

  FileWindow file_;
  const JitSelection& wanted_;
  const JitClock& clock_;
  JitListing listing_;
  bool timed_ = true;
  std::optional<Piece> lines_;  // for the next load
  std::vector<Loaded> loaded_;
  size_t sorted_ = 0;
};

}  // namespace

Result<JitListing> read_perf_map(int fd, const JitSelection& wanted, u64 settled_size) {
  FileWindow file = PROF_TRY(FileWindow::open(fd));
  if (is_utf16(as_text(PROF_TRY(file.at(0, 2))))) return fail("it is in UTF-16, and must be saved as UTF-8");
  JitListing listing;
  for (u64 offset = 0;;) {
    const std::optional<u64> end = PROF_TRY(end_of_line(file, offset));
    if (!end) return listing;
    const Bytes line = PROF_TRY(file.at(offset, std::min<u64>(*end - offset - 1, 2 * kLongestJitName)));
    if (std::optional<JitFunction> function = parse_map_line(as_text(line), wanted)) {
      if (*end <= settled_size) function->dating = JitFunction::Dating::Settled;
      PROF_TRY(keep_function(std::move(*function), wanted, listing));
    }
    offset = *end;
  }
}

Result<JitListing> read_jitdump(int fd, const JitSelection& wanted, const JitClock& clock) {
  return JitdumpReader(PROF_TRY(FileWindow::open(fd)), wanted, clock).read();
}

}  // namespace prof
