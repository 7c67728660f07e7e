#include "symbols/build_id_cache.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "elf/build_id.h"

namespace prof {
namespace {

// Older versions of perf pad a short id with zeros, in recordings and in the cache alike.
std::vector<std::string> cache_spellings(Bytes build_id) {
  std::vector<std::string> spellings{to_hex(build_id)};
  const std::string hex = spellings[0];
  for (const size_t size : {kRecordedBuildIdSize, size_t{16}, size_t{8}}) {
    const bool only_padding_differs = hex.find_first_not_of('0', 2 * size) == std::string::npos;
    if (size == build_id.size() ||
        (size != kRecordedBuildIdSize && (size > build_id.size() || !only_padding_differs))) {
      continue;
    }
    spellings.emplace_back(hex).resize(2 * size, '0');
  }
  return spellings;
}

}  // namespace

std::vector<std::string> default_build_id_caches() {
  if (const char* chosen = std::getenv("PERF_BUILDID_DIR"); chosen && *chosen) return {chosen};
  std::vector<std::string> caches;
  const auto add_home = [&](const char* home) {
    if (!home || !*home) return;
    std::string cache = fmt::format("{}/.debug", home);
    if (std::ranges::count(caches, cache) == 0) caches.push_back(std::move(cache));
  };
  add_home(std::getenv("HOME"));
  if (const char* user = std::getenv("SUDO_USER")) {
    // sudo may have left HOME as either user's.
    if (const passwd* own = ::getpwuid(::geteuid())) add_home(own->pw_dir);
    if (const passwd* caller = ::getpwnam(user)) add_home(caller->pw_dir);
  }
  return caches;
}

std::vector<std::string> cached_paths(std::span<const std::string> caches, Bytes build_id,
                                      std::initializer_list<std::string_view> entries) {
  std::vector<std::string> paths;
  if (build_id.empty()) return paths;
  for (const std::string& cache : caches) {
    for (const std::string& hex : cache_spellings(build_id)) {
      const std::string link = fmt::format("{}/.build-id/{}/{}", cache, hex.substr(0, 2), hex.substr(2));
      for (const std::string_view entry : entries) paths.push_back(fmt::format("{}/{}", link, entry));
      paths.push_back(link);  // before perf 4.8, it led to the file itself
    }
  }
  return paths;
}

}  // namespace prof
