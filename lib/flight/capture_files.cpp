#include "flight/capture_files.h"

#include <unistd.h>

#include <array>

#include "base/units.h"
#include "flight/residence.h"
#include "perfdata/output_file.h"

namespace prof {
namespace {

// So that commands which hang cannot pile up without end.
constexpr size_t kMostCommands = 16;

}  // namespace

Status CaptureFiles::check() const {
  if (stem_ == "-") return fail_usage("captures cannot go to standard output", "give -o the stem of their names");
  PROF_TRY(OutputFile::create(path_for(clock_ns(CLOCK_REALTIME))));
  return {};
}

std::string CaptureFiles::path_for(u64 wall_ns) const {
  const auto seconds = static_cast<time_t>(wall_ns / kNsPerSecond);
  tm utc{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%S", ::gmtime_r(&seconds, &utc));
  return fmt::format("{}{}.{}.{:03}Z", stem_, stem_.ends_with('/') ? "perf.data" : "", text.data(),
                     wall_ns % kNsPerSecond / kNsPerMs);
}

std::vector<Notice> CaptureFiles::add(const std::string& path) {
  std::vector<Notice> notices;
  if (options_.keep) written_.push_back(path);
  for (; options_.keep && written_.size() > *options_.keep; written_.pop_front()) {
    if (::unlink(written_.front().c_str()) == 0 || errno == ENOENT) continue;
    const int error = errno;
    notices.push_back({fail_errno(error, "cannot remove " + written_.front()).value().message});
  }
  if (const Status started = options_.on_capture.empty() ? Status() : start_command(path); !started) {
    notices.push_back({fmt::format("--on-capture was not run for {}: {}", path, started.error().message)});
  }
  return notices;
}

Status CaptureFiles::start_command(const std::string& path) {
  if (commands_.size() >= kMostCommands)
    return fail(fmt::format("{} earlier ones are still running", commands_.size()));
  // The path is an argument, never part of the text that the shell reads.
  Workload command = PROF_TRY(Workload::hold({"/bin/sh", "-c", options_.on_capture + " \"$1\"", "sh", path}, false));
  expose_to_oom_killer(command.pid());
  PROF_TRY(command.release());
  commands_.emplace_back(std::move(command), path);
  return {};
}

std::vector<Notice> CaptureFiles::reap() {
  std::vector<Notice> notices;
  commands_.remove_if([&](std::pair<Workload, std::string>& command) {
    const std::optional<Workload::Exit>& exit = command.first.check_exit();
    if (exit && exit->status != 0)
      notices.push_back({fmt::format("--on-capture exited {} for {}", exit->status, command.second)});
    return exit.has_value();
  });
  return notices;
}

}  // namespace prof
