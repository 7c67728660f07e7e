#include "flight/capture_files.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <array>

#include "base/units.h"
#include "flight/residence.h"

namespace prof {
namespace {

// So that commands which hang cannot pile up without end.
constexpr size_t kMostCommands = 16;
// By default a tenth of the file system is left to others, up to these.
constexpr u64 kMostBytesLeftFree = u64{1} << 30;
constexpr u64 kMostInodesLeftFree = 1000;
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
  struct statvfs disk {};
  const std::string directory = stem_.substr(0, stem_.rfind('/') + 1) + ".";
  // Some file systems, such as ramfs, have no size.
  if (::statvfs(directory.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  const u64 free = u64{disk.f_bavail} * disk.f_frsize;
  const u64 left_free =
      options_.min_free_bytes.value_or(std::min(u64{disk.f_blocks} * disk.f_frsize / 10, kMostBytesLeftFree));
  if (free - std::min(free, bytes) < left_free)
    return fmt::format("only {} is free, and prof leaves {}", format_size(free), format_size(left_free));
  if (left_free != 0 && disk.f_favail < std::min<u64>(disk.f_files / 10, kMostInodesLeftFree) + (disk.f_files != 0))
    return fmt::format("the file system has room for only {}", count_of(disk.f_favail, "more file"));
  return std::nullopt;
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
