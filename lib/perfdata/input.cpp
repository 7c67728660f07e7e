#include "perfdata/input.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/decompressor.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "perfdata/file_kind.h"
#include "perfdata/spool.h"

namespace prof {
namespace {

constexpr size_t kReadAhead = size_t{256} << 10;

Failure cannot_open_input(int error) {
  return fail_errno(error, "cannot open it",
                    error == ENOENT   ? "make a recording with 'prof record', or name one with -i"
                    : error == EACCES ? "recordings are private to the user who made them; use sudo, or chown it"
                                      : "");
}

Result<Bytes> read_head(int fd, Buffer& buffer) {
  buffer.resize(kFileHeadSize);
  return Bytes(buffer).first(PROF_TRY(read_at(fd, 0, buffer)));
}

}  // namespace

Result<Input> Input::open(const std::string& path) {
  Fd fd(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) return cannot_open_input(errno);
  if (::isatty(fd.get())) return fail("it is a terminal", "name a recording with -i");
  Input input;
  PROF_TRY(S_ISDIR(status.st_mode) ? input.add_directory(fd.get()) : input.add_file(std::move(fd), ""));
  return input;
}

Status Input::add_directory(int directory) {
  const std::vector<std::string> names = PROF_TRY(list_directory(".", directory));
  const auto has = [&](std::string_view name) { return std::find(names.begin(), names.end(), name) != names.end(); };
  if (!has("data")) {
    return fail("it is a directory, and not one that 'perf record --threads' wrote, nor has it files of 'prof agent'",
                has("perf.data") ? "name the perf.data inside it" : "name a recording with -i");
  }
  const auto add = [&](const std::string& name) -> Status {
    Fd fd(::openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (!fd || ::fstat(fd.get(), &status) != 0) return fail_in(name, cannot_open_input(errno).value());
    if (!S_ISREG(status.st_mode)) {
      return fail(fmt::format("it is a directory, and the '{}' in it is not a file", name), "name a recording with -i");
    }
    return status.st_size == 0 && !parts_.empty() ? Status() : add_file(std::move(fd), name);
  };
  PROF_TRY(add("data"));
  std::vector<u64> numbers;
  for (const std::string& name : names) {
    if (const auto number = name.starts_with("data.") ? parse_u64(name.substr(5)) : std::nullopt) {
      numbers.push_back(*number);
    }
  }
  std::sort(numbers.begin(), numbers.end());
  for (const u64 number : numbers) PROF_TRY(add(fmt::format("data.{}", number)));
  thread_files_ = numbers.size();
  if (!numbers.empty() && numbers.back() >= numbers.size()) {
    damage_.push_back(
        {fmt::format("it lacks {} of its data.N files", format_count(numbers.back() - numbers.size() + 1)),
         "copy the whole directory again"});
  }
  return {};
}

Status Input::add_file(Fd fd, std::string name) {
  struct stat status {};
  if (::fstat(fd.get(), &status) != 0) return fail_errno(errno, "cannot read it");
  const bool regular = S_ISREG(status.st_mode);
  u64 size = static_cast<u64>(status.st_size);
  u64 stored_size = size;
  u64 modified_ns = static_cast<u64>(status.st_mtim.tv_sec) * kNsPerSecond + static_cast<u64>(status.st_mtim.tv_nsec);
  Buffer head;
  if (!regular || Decompressor::for_file(PROF_TRY(read_head(fd.get(), head)))) {
    Spooled copy = PROF_TRY(spool(fd.get()));
    if (copy.damage && copy.size == 0) return fail(copy.damage->message, "copy it again");
    if (copy.damage) damage_.push_back(std::move(*copy.damage));
    if (!regular) modified_ns = clock_ns(CLOCK_REALTIME);
    if (copy.original_unix_s != 0) modified_ns = std::min(modified_ns, (copy.original_unix_s + 1) * kNsPerSecond);
    fd = std::move(copy.fd);
    size = copy.size;
    stored_size = copy.source_size;
  }
  const u64 skipped = std::min<u64>(size, messages_before_recording(PROF_TRY(read_head(fd.get(), head))));
  parts_.push_back({std::move(name), size_, size_ + size - skipped, std::move(fd), skipped});
  size_ = parts_.back().end;
  stored_size_ += stored_size;
  modified_ns_ = std::max(modified_ns_, modified_ns);
  return {};
}

bool Input::being_written() const {
  const int fd = parts_.front().fd.get();
  if (::flock(fd, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(fd, LOCK_UN);
  return false;
}

Result<Bytes> Input::read(u64 offset, u64 size, Buffer& buffer) const {
  if (offset >= size_) return Bytes();
  if (progress_ != nullptr) progress_->reach(offset, size_);
  size = std::min(size, size_ - offset);
  if (buffer.size() < size) buffer.resize(size);
  auto part = std::partition_point(parts_.begin(), parts_.end(), [&](const Part& each) { return each.end <= offset; });
  for (std::span<u8> room = std::span(buffer).first(size); !room.empty(); ++part) {
    const u64 count = std::min<u64>(room.size(), part->end - offset);
    if (PROF_TRY(read_at(part->fd.get(), offset - part->start + part->skipped, room.first(count))) != count) {
      return fail("it shrank while it was being read", "try again once nothing is changing it");
    }
    offset += count;
    room = room.subspan(count);
  }
  return Bytes(buffer).first(size);
}

Result<Bytes> InputWindow::from(u64 offset, size_t least) {
  if (offset >= input_.size()) return Bytes();
  const u64 end = start_ + held_.size();
  if (offset < start_ || offset >= end || (end - offset < least && end < input_.size())) {
    held_ = {};
    start_ = offset;
    held_ = PROF_TRY(input_.read(offset, std::max(2 * least, kReadAhead), buffer_));
  }
  return held_.subspan(offset - start_);
}

}  // namespace prof
