#include "samples/jit_recording.h"

#include "base/units.h"
#include "jit/jit_finder.h"
#include "process/replay.h"

namespace prof {
namespace {

bool on_monotonic_clock(const Recording& recording) {
  const EventTable& events = recording.events();
  return events.timed() && events[0].attr.use_clockid && events[0].attr.clockid == CLOCK_MONOTONIC;
}

// Of the records that have a time.
TimeRange span_of_records(const Recording& recording) {
  std::optional<TimeRange> times = recording.metadata().sample_times;
  for (const KeptRecord& kept : recording.side_band()) {
    const u64 time_ns = recording.events().sample_id(kept.record).time_ns;
    if (time_ns != 0 && time_ns != ~u64{0}) widen(times, time_ns);
  }
  return times.value_or(TimeRange{0, 0});
}

std::function<TimeRange(u64)> wall_clock_of(const Recording& recording, u64 last_ns) {
  if (!recording.events().timed()) return [](u64 /*time_ns*/) { return TimeRange{}; };
  if (const std::optional<ClockReference> reference = recording.metadata().clock_reference) {
    return [ahead_ns = reference->wall_ns - reference->clock_ns](u64 time_ns) {
      return TimeRange{time_ns + ahead_ns, time_ns + ahead_ns};
    };
  }
  // perf's default clock has no stated origin. It is close to the monotonic one on most machines, and the file was
  // written soon after its last record unless it has been copied, so the truth lies near one of two estimates.
  const u64 by_clock = clock_ns(CLOCK_REALTIME) - monotonic_ns();
  const u64 by_file = recording.survey().modified_ns - last_ns;
  return [=](u64 time_ns) {
    constexpr u64 kSlack = 200 * kNsPerMs;
    return TimeRange{time_ns + std::min(by_clock, by_file) - kSlack, time_ns + std::max(by_clock, by_file) + kSlack};
  };
}

}  // namespace

std::optional<JitNames> stored_jit_names(const Recording& recording) {
  for (const Attachment& attachment : recording.attachments()) {
    if (attachment.kind != AttachmentKind::Jit) continue;
    std::optional<JitCode> code = decode_jit_code(attachment.content, recording.attachments());
    if (!code) code = JitCode{.notices = {{"the recording's names for JIT code are malformed"}}};
    return JitNames(std::move(*code), on_monotonic_clock(recording));
  }
  return std::nullopt;
}

JitNames find_jit_names(const Recording& recording, const RecordedMachine& machine, const Roots& roots,
                        const ImageTable& images, std::span<const Profile::Location> locations) {
  JitAddresses sampled;
  for (const Profile::Location& location : locations) {
    if (images[location.image].is_jit()) sampled[images[location.image].pid].push_back(location.offset);
  }
  if (sampled.empty() || !compare_with_this_machine(machine, roots).this_boot) return {{}, true};

  const auto root_of = [&](u32 pid, bool running) -> std::shared_ptr<const RootDirectory> {
    Result<RootDirectory> root = RootDirectory::open(running ? fmt::format("{}/{}/root", roots.proc, pid) : "/");
    return root ? std::make_shared<const RootDirectory>(std::move(*root)) : nullptr;
  };
  const TimeRange times = span_of_records(recording);
  const auto wall_time = wall_clock_of(recording, times.last_ns);
  JitFinder finder({roots, root_of, wall_time, wall_time(times.first_ns).first_ns, machine.ended_by_ns});
  visit_side_band(recording, [&](const Sideband& record, u64 /*when*/) { finder.observe(record); });
  return {finder.collect(sampled), on_monotonic_clock(recording)};
}

}  // namespace prof
