#include "flight/capture_writer.h"

#include "base/notice.h"
#include "base/units.h"
#include "flight/window.h"
#include "perfdata/sampled_binaries.h"
#include "perfdata/writer.h"

namespace prof {
namespace {

std::vector<Notice> explain_short_window(const Episode& episode, bool overflowed) {
  std::vector<Notice> notices;
  if (episode.held_before_ns < episode.before_ns) {
    notices.push_back(
        make_notice(NoticeKind::ShortBeforeTrigger, {episode.held_before_ns, episode.before_ns, episode.overwritten}));
  }
  if (episode.held_after_ns < episode.after_ns) {
    notices.push_back(
        make_notice(NoticeKind::ShortAfterTrigger, {episode.held_after_ns, episode.after_ns, overflowed}));
  }
  return notices;
}

// In pieces, so that no second copy of it all is needed.
Status write_in_pieces(Writer& writer, Bytes records) {
  size_t size = 0;
  for (const Record record : Records(records)) {
    if (size + record.size() > kFrameContentLimit)
      PROF_TRY(writer.write_records({record.bytes().data() - size, std::exchange(size, 0)}));
    size += record.size();
  }
  return writer.write_records(records.last(size));
}

}  // namespace

CaptureWriter::CaptureWriter(Supervisor& supervisor, const EventTable& stored, const History& history,
                             int compression_level)
    : supervisor_(supervisor),
      stored_(stored),
      history_(history),
      level_(compression_level),
      records_(history.size()) {}

Result<WrittenCapture> CaptureWriter::write(OutputFile& output, Episode episode) try {
  const std::unique_lock no_sweep = supervisor_.hold_off_sweeps();
  Tracker& tracker = supervisor_.tracker();
  const u64 fired_ns = episode.firing.time_ns;
  const u64 first_ns = fired_ns - episode.held_before_ns;
  const u64 dropped_ns = std::max(history_.dropped_from_ns().value_or(~u64{0}), fired_ns + 1);
  const bool overflowed = dropped_ns <= fired_ns + episode.held_after_ns;
  if (overflowed) episode.held_after_ns = dropped_ns - 1 - fired_ns;
  const u64 overwritten_ns = history_.copy({first_ns, fired_ns + episode.held_after_ns}, records_);
  episode.overwritten = overwritten_ns != 0 && overwritten_ns >= first_ns;
  if (episode.overwritten) episode.held_before_ns = fired_ns - std::min(fired_ns, overwritten_ns);
  const WindowContext window = describe_window(records_, stored_, *Tracker::View(tracker));

  WrittenCapture written{.samples = window.samples, .shortfalls = explain_short_window(episode, overflowed)};
  for (Notice& notice : supervisor_.shortfalls()) written.shortfalls.push_back(std::move(notice));
  supervisor_.reckon_own_loss();
  Metadata metadata = supervisor_.session().metadata;
  metadata.sample_times = window.sample_times;
  metadata.started_unix_s = (episode.wall_ns - episode.held_before_ns) / kNsPerSecond;
  // The wall clock may have been stepped since the recorder started.
  if (metadata.clock_reference)
    metadata.clock_reference = {metadata.clock_reference->clock_id, episode.wall_ns, fired_ns};
  metadata.notices.insert(metadata.notices.end(), written.shortfalls.begin(), written.shortfalls.end());

  const std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, metadata, level_));
  const Attachment why{AttachmentKind::Episode, encode_episode(episode)};
  PROF_TRY(writer->attach({&why, 1}));
  PROF_TRY(write_in_pieces(*writer, window.side_band));
  PROF_TRY(write_in_pieces(*writer, records_));
  const std::vector<Attachment> names = tracker.name(window.used);
  PROF_TRY(writer->attach(names));
  list_sampled_binaries(names, metadata);
  PROF_TRY(writer->finish(metadata));
  // A machine that is out of memory is often reset next.
  PROF_TRY(output.sync());
  if (const Status named = output.publish(); !named)
    written.shortfalls.push_back({named.error().message, named.error().remedy});
  if (std::optional<Notice> notice = PROF_TRY(output.confirm())) written.shortfalls.push_back(std::move(*notice));
  written.path = output.path();
  written.bytes = writer->size();
  return written;
} catch (const std::bad_alloc&) {
  return fail(fmt::format("cannot write {}: out of memory", output.path()));
}

}  // namespace prof
