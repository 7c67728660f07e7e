#include "flight/capture_files.h"

#include <unistd.h>

#include "base/units.h"
#include "flight/disk_reserve.h"
#include "flight/residence.h"
#include "perfdata/history_folder.h"

namespace prof {
namespace {

// So that commands which hang cannot pile up without end.
constexpr size_t kMostCommands = 16;
constexpr u64 kMostNamesTried = 1000;
constexpr const char* kMakeRoom = "remove old captures, limit them with --keep, use another disk, or lower --min-free";

}  // namespace

Status CaptureFiles::check() const {
  if (stem_ == "-") return fail_usage("captures cannot go to standard output", "give -o the stem of their names");
  PROF_TRY(create(clock_ns(CLOCK_REALTIME)));
  return {};
}

Result<OutputFile> CaptureFiles::create(u64 wall_ns) const {
  if (const std::optional<std::string> lack = shortage(0))
    return fail(fmt::format("cannot write {}: no space to spare, as {}", path_for(wall_ns), *lack), kMakeRoom);
  // Recorders with one stem and one trigger fire in the same millisecond.
  for (u64 later_ms = 0; later_ms < kMostNamesTried; ++later_ms) {
    const std::string path = path_for(wall_ns + later_ms * kNsPerMs);
    Result<OutputFile> file = OutputFile::create(path);
    if (file ? ::access(path.c_str(), F_OK) != 0 : file.error().errno_value != EBUSY) return file;
  }
  return fail_errno(EEXIST, "cannot write " + path_for(wall_ns), "give -o another stem");
}

Status CaptureFiles::check_room_for_next(u64 bytes) const {
  if (written_.size() == options_.keep) return {};
  const std::optional<std::string> lack = shortage(bytes);
  return lack ? fail("the flight recorder has stopped before its captures fill the disk: " + *lack, kMakeRoom)
              : Status();
}

std::optional<std::string> CaptureFiles::shortage(u64 bytes) const {
  const std::optional<DiskShortage> lack =
      disk_shortage(stem_.substr(0, stem_.rfind('/') + 1) + ".", bytes, options_.min_free_bytes);
  return lack ? std::optional(lack->text) : std::nullopt;
}

std::string CaptureFiles::path_for(u64 wall_ns) const {
  return fmt::format("{}{}.{}", stem_, stem_.ends_with('/') ? "perf.data" : "", file_time_stamp(wall_ns));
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
