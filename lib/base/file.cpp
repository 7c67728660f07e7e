#include "base/file.h"

#include <dirent.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace prof {

Result<Fd> open_file(const std::string& path, int flags, unsigned mode, int directory) {
  Fd fd(::openat(directory, path.c_str(), flags | O_CLOEXEC, mode));
  if (fd) return fd;
  const int cause = errno;
  return fail_errno(cause, "cannot open " + path);
}

Result<std::string> read_to_end(int fd, size_t limit) {
  std::string text;
  size_t used = 0;
  while (true) {
    // In steps, so that spare room is not touched.
    if (used == text.size()) text.resize(used + std::clamp<size_t>(used, 4096, 256 << 10));
    const ssize_t count = ::read(fd, text.data() + used, text.size() - used);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno(errno, "cannot read");
    used += static_cast<size_t>(count);
    if (used > limit) return fail_errno(EFBIG, fmt::format("cannot read more than {} bytes", limit));
  }
  text.resize(used);
  return text;
}

Result<std::string> read_file(const std::string& path, int directory, size_t limit) {
  const Fd fd = PROF_TRY(open_file(path, O_RDONLY, 0, directory));
  auto text = read_to_end(fd.get(), limit);
  if (!text) return fail_errno(text.error().errno_value, "cannot read " + path);
  return text;
}

std::optional<std::string> read_line(const std::string& path, int directory) {
  const auto text = read_file(path, directory);
  if (!text) return std::nullopt;
  return std::string(trim(*text));
}

std::optional<i64> read_integer(const std::string& path, int directory) {
  const auto line = read_line(path, directory);
  return line ? parse_i64(*line) : std::nullopt;
}

Result<std::vector<std::string>> list_directory(const std::string& path, int directory) {
  Fd fd = PROF_TRY(open_file(path, O_RDONLY | O_DIRECTORY, 0, directory));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(fd.get()), ::closedir);
  if (!stream) return fail_errno(errno, "cannot list a directory");
  fd.release();
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

Result<size_t> read_at(int fd, u64 offset, std::span<u8> into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = ::pread(fd, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno(errno, "cannot read");
    done += static_cast<size_t>(count);
  }
  return done;
}

Status write_all(int fd, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(static_cast<size_t>(count));
    } else if (errno == EAGAIN) {  // we inherited a non-blocking pipe
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return fail_errno(errno, "cannot write");
    }
  }
  return {};
}

Status write_at(int fd, u64 offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno(errno, "cannot write");
    bytes = bytes.subspan(static_cast<size_t>(count));
    offset += static_cast<u64>(count);
  }
  return {};
}

}  // namespace prof
