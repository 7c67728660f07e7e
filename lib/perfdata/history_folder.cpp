#include "perfdata/history_folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <limits>
#include <tuple>

#include "base/file.h"
#include "base/text.h"

namespace prof {

std::string file_time_stamp(u64 unix_ns) {
  const auto seconds = static_cast<time_t>(unix_ns / kNsPerSecond);
  tm utc{};
  ::gmtime_r(&seconds, &utc);
  return fmt::format("{:04}{:02}{:02}T{:02}{:02}{:02}.{:03}Z", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday,
                     utc.tm_hour, utc.tm_min, utc.tm_sec, unix_ns % kNsPerSecond / kNsPerMs);
}

std::optional<u64> parse_file_time_stamp(std::string_view text) {
  if (text.size() != std::string_view("20261231T031500.123Z").size()) return std::nullopt;
  const auto number = [&](size_t at, size_t digits) {
    return static_cast<int>(parse_u64(text.substr(at, digits)).value_or(0));
  };
  tm utc{};
  utc.tm_year = number(0, 4) - 1900;
  utc.tm_mon = number(4, 2) - 1;
  utc.tm_mday = number(6, 2);
  utc.tm_hour = number(9, 2);
  utc.tm_min = number(11, 2);
  utc.tm_sec = number(13, 2);
  const auto seconds = static_cast<u64>(::timegm(&utc));
  if (seconds >= std::numeric_limits<u64>::max() / kNsPerSecond) return std::nullopt;
  const u64 unix_ns = seconds * kNsPerSecond + static_cast<u64>(number(16, 3)) * kNsPerMs;
  // That refuses wrong separators, letters among the digits, and the 30th of February.
  if (file_time_stamp(unix_ns) != text) return std::nullopt;
  return unix_ns;
}

std::string interval_file_name(u64 start_unix_ns, std::string_view run, u64 sequence) {
  return fmt::format("prof-{}-{}-{}.data", file_time_stamp(start_unix_ns), run, sequence);
}

std::optional<IntervalFile> parse_interval_path(std::string_view path) {
  const std::string_view name = base_name(path);
  const std::vector<std::string_view> parts = split(name, '-');
  if (parts.size() != 4) return std::nullopt;
  const std::optional<u64> start_ns = parse_file_time_stamp(parts[1]);
  const std::string_view run = parts[2];
  const std::optional<u64> sequence = parse_u64(parts[3].substr(0, parts[3].find('.')));
  if (!start_ns || !sequence || run.size() != 8 || run.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  if (interval_file_name(*start_ns, run, *sequence) != name) return std::nullopt;
  return IntervalFile{std::string(path), *start_ns, std::string(run), *sequence, 0};
}

Result<std::vector<IntervalFile>> list_intervals(const std::string& dir) {
  const std::vector<std::string> names = PROF_TRY(list_directory(dir));
  const std::string prefix = dir.ends_with('/') ? dir : dir + "/";
  std::vector<IntervalFile> files;
  for (const std::string& name : names) {
    std::optional<IntervalFile> file = parse_interval_path(prefix + name);
    if (!file) continue;
    struct stat status {};
    if (::stat(file->path.c_str(), &status) != 0) {
      const int error = errno;
      if (error == EACCES) return fail_errno(error, "cannot read " + file->path);
      continue;  // the agent has just removed it
    }
    if (!S_ISREG(status.st_mode)) continue;
    file->bytes = static_cast<u64>(status.st_size);
    files.push_back(std::move(*file));
  }
  std::sort(files.begin(), files.end(), [](const IntervalFile& a, const IntervalFile& b) {
    return std::tie(a.start_unix_ns, a.run, a.sequence) < std::tie(b.start_unix_ns, b.run, b.sequence);
  });
  return files;
}

}  // namespace prof
