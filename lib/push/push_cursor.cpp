#include "push/push_cursor.h"

#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"

namespace prof {

Result<PushCursor> PushCursor::open(const std::string& dir, std::span<const IntervalFile> present) {
  const std::string path = dir + "/pushed";
  PushCursor cursor(path, PROF_TRY(open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600)));
  const std::string text = PROF_TRY(read_to_end(cursor.fd_.get()));
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.empty()) continue;
    const std::optional<u64> sequence = words.size() == 3 ? parse_u64(words[1]) : std::nullopt;
    const std::optional<u64> profiles = words.size() == 3 ? parse_u64(words[2]) : std::nullopt;
    if (!sequence || !profiles) {
      cursor.was_damaged_ = true;
    } else if (std::ranges::any_of(present, [&](const IntervalFile& file) { return file.run == words[0]; })) {
      cursor.runs_.try_emplace(std::string(words[0]), Place{*sequence, *profiles});
    }
  }
  return cursor;
}

bool PushCursor::has_passed(const IntervalFile& file) const {
  const auto found = runs_.find(file.run);
  return found != runs_.end() && file.sequence < found->second.sequence;
}

u64 PushCursor::profiles_done(const IntervalFile& file) const {
  const auto found = runs_.find(file.run);
  return found != runs_.end() && file.sequence == found->second.sequence ? found->second.profiles : 0;
}

Status PushCursor::note_profiles_done(const IntervalFile& file, u64 profiles) {
  runs_[file.run] = {file.sequence, profiles};
  return save();
}

Status PushCursor::pass(const IntervalFile& file) {
  runs_[file.run] = {file.sequence + 1, 0};
  PROF_TRY(save());
  if (::fdatasync(fd_.get()) != 0) return fail_errno(errno, "cannot write " + path_);
  return {};
}

// In place, which works on a full disk and is cheap enough for every request. A line has 64 bytes, so none is torn.
Status PushCursor::save() const {
  std::string text;
  for (const auto& [run, place] : runs_) text += fmt::format("{} {:26} {:27}\n", run, place.sequence, place.profiles);
  if (const Status written = write_at(fd_.get(), 0, as_bytes(text)); !written) return fail_in(path_, written.error());
  if (::ftruncate(fd_.get(), static_cast<off_t>(text.size())) != 0) return fail_errno(errno, "cannot write " + path_);
  return {};
}

}  // namespace prof
