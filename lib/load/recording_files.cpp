#include "load/recording_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace prof {
namespace {

std::optional<std::pair<dev_t, ino_t>> identify_input(const std::string& path) {
  struct stat status = {};
  if ((path == "-" ? ::fstat(STDIN_FILENO, &status) : ::stat(path.c_str(), &status)) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

}  // namespace

Status check_distinct_files(std::span<const std::string> paths) {
  std::map<std::pair<dev_t, ino_t>, std::string> seen;
  for (const std::string& path : paths) {
    const auto identity = identify_input(path);
    if (!identity || (path != "-" && ::access(path.c_str(), R_OK) != 0)) {
      const int error = errno;
      return fail_errno(error, "cannot open " + path);
    }
    if (const auto [first, added] = seen.emplace(*identity, path); !added) {
      return fail_usage(first->second == path ? path + " is given twice"
                                              : fmt::format("{} and {} are the same file", first->second, path),
                        "name it once, or its samples would count double");
    }
  }
  return {};
}

bool is_one_of_files(const std::string& path, std::span<const std::string> paths) {
  const auto identity = identify_input(path);
  return identity && std::ranges::count(paths, identity, identify_input) != 0;
}

}  // namespace prof
