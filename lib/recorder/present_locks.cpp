#include "recorder/present_locks.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "perfdata/wait_records.h"
#include "perfdata/wall_notes.h"

namespace prof {
namespace {

// In a system call, `syscall` has its number, six arguments, sp and pc.
u64 read_awaited_futex(const Roots& roots, const PresentThread& thread) {
  const std::string line =
      read_line(fmt::format("{}/{}/task/{}/syscall", roots.proc, thread.pid, thread.tid)).value_or("");
  const std::vector<std::string_view> words = split_words(line);
  if (words.size() < 9) return 0;
  return futex_waited_for(parse_u64(words[1], 16).value_or(0), parse_u64(words[2], 16).value_or(0));
}

}  // namespace

std::vector<Attachment> find_present_locks(std::span<const Attachment> opening, Tracker& tracker, clockid_t clock) {
  const WallOpening present = decode_wall_notes(opening).opening.value_or(WallOpening());
  LockNotes notes;
  std::vector<ChainFrame> frames;
  for (const PresentThread& thread : present.threads) {
    const u64 address = thread.blocked ? read_awaited_futex(tracker.roots(), thread) : 0;
    if (address == 0) continue;
    notes.waits.push_back({thread.tid, address, clock_ns(clock)});
    read_unwound_chain(thread.chain, frames, RuntimesOwnFrames::Shown);
    const Tracker::View model(tracker);
    tracker.locks().note(address, frames, model->at(thread.pid, thread.tid, thread.seen_ns), model->images());
  }
  return encode_lock_notes(notes);
}

}  // namespace prof
