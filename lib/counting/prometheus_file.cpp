#include "counting/prometheus_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

// Writes `text` to a new file beside `path`, and gives its name. The exporter reads only names that end in ".prom".
Result<std::string> write_beside(const std::string& path, std::string_view text) {
  constexpr size_t kLongestNameKept = 200;
  const std::string action = "cannot write " + path;
  struct stat status {};
  if (path.empty() || (::lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    return fail(action + ": it is not a regular file",
                "name a file that prof may replace, such as DIRECTORY/prof.prom");
  }
  const size_t name = path.rfind('/') + 1;
  std::string temporary = fmt::format("{}.{}.XXXXXX", path.substr(0, name), path.substr(name, kLongestNameKept));
  Fd fd(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!fd) return fail_errno(errno, action);
  const Status written = write_all(fd.get(), as_bytes(text));
  if (written && ::fchmod(fd.get(), 0644) == 0 && ::close(fd.release()) == 0) return temporary;
  const int error = written ? errno : written.error().errno_value;
  ::unlink(temporary.c_str());
  return fail_errno(error, action);
}

Status replace_whole(const std::string& path, std::string_view text) {
  const std::string temporary = PROF_TRY(write_beside(path, text));
  if (::rename(temporary.c_str(), path.c_str()) == 0) return {};
  const int error = errno;
  ::unlink(temporary.c_str());
  return fail_errno(error, "cannot replace " + path);
}

}  // namespace

Result<PrometheusFile> PrometheusFile::prepare(std::string path, StatFormat format, u64 interval_ns) {
  ::unlink(PROF_TRY(write_beside(path, "\n")).c_str());
  return PrometheusFile(std::move(path), format, interval_ns);
}

std::vector<Notice> PrometheusFile::update(const Period& period) {
  std::vector<Notice> notices;
  totals_.add(period);
  const Status written =
      replace_whole(path_, totals_.text({base_name(path_), clock_ns(CLOCK_REALTIME), interval_ns_, failed_writes_}));
  if (written) {
    if (std::exchange(failure_, std::nullopt)) notices.push_back({path_ + " is up to date again"});
    return notices;
  }
  ++failed_writes_;
  const std::string& message = written.error().message;
  if (std::exchange(failure_, message) != message)
    notices.push_back({message, "counting goes on, and each interval tries again"});
  return notices;
}

}  // namespace prof
