// Whole reads and writes. Every descriptor is opened close-on-exec.
#pragma once

#include <fcntl.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace prof {

Result<Fd> open_file(const std::string& path, int flags = O_RDONLY, unsigned mode = 0, int directory = AT_FDCWD);

inline constexpr size_t kDefaultReadLimit = size_t{256} << 20;

// Reads to the end, whatever size the file claims (procfs claims none). More than `limit` bytes is an error.
Result<std::string> read_to_end(int fd, size_t limit = kDefaultReadLimit);
Result<std::string> read_file(const std::string& path, int directory = AT_FDCWD, size_t limit = kDefaultReadLimit);

// A one-line sysfs or procfs file without its surrounding white space; empty when it cannot be read or parsed.
std::optional<std::string> read_line(const std::string& path, int directory = AT_FDCWD);
std::optional<i64> read_integer(const std::string& path, int directory = AT_FDCWD);

// The names in a directory, sorted, without "." and "..".
Result<std::vector<std::string>> list_directory(const std::string& path, int directory = AT_FDCWD);

// Fills `into` and returns the count, which is short only at the end of the file.
Result<size_t> read_at(int fd, u64 offset, std::span<u8> into);
Status write_all(int fd, Bytes bytes);
Status write_at(int fd, u64 offset, Bytes bytes);

}  // namespace prof
