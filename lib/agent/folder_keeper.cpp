#include "agent/folder_keeper.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "flight/disk_reserve.h"
#include "perfdata/history_folder.h"
#include "profile/clock_time.h"

namespace prof {
namespace {

constexpr std::string_view kCapturePrefix = "perf.data.";
constexpr u64 kFolderBlockBytes = 4096;
// Between listings the keeper goes by its own list. At some microseconds for a file, they take under 0.1% of a CPU.
constexpr size_t kFilesListedEachTime = 100;
constexpr u64 kListingPausePerFileNs = 10 * kNsPerMs;
constexpr size_t kIntervalsThatForetell = 8;

std::optional<u64> time_of_capture(std::string_view name) {
  return name.starts_with(kCapturePrefix) ? parse_file_time_stamp(name.substr(kCapturePrefix.size())) : std::nullopt;
}

// ".perf.data.TIME.XXXXXX" or ".perf.data.TIME.lock", which a kill leaves while a capture is being written.
bool is_unfinished_capture(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.starts_with('.') && dot != 0 && time_of_capture(name.substr(1, dot - 1)) &&
         (name.size() - dot == 7 || name.ends_with(".lock"));
}

bool is_name_of_agent(std::string_view name) {
  return parse_interval_path(name) || name == ".interval.new" || name == "captures" || name == "pushed";
}

// Empty unless it is a regular file of this user's.
std::optional<u64> size_of_own_file(int directory, const std::string& name) {
  struct stat status {};
  if (::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != ::geteuid())
    return std::nullopt;
  return round_up(static_cast<u64>(status.st_size), kFolderBlockBytes);
}

Result<PrivateFolder> take_agents_folder(const std::string& dir, const FolderKeeper::Hooks& hooks) {
  return PrivateFolder::take(dir, is_name_of_agent, hooks.tell);
}

}  // namespace

Result<FolderKeeper> FolderKeeper::open(const std::string& dir, const FolderLimits& limits, Hooks hooks) {
  if (!hooks.unix_now_ns) hooks.unix_now_ns = [] { return clock_ns(CLOCK_REALTIME); };
  PrivateFolder folder = PROF_TRY(take_agents_folder(dir, hooks));
  FolderKeeper keeper(dir, limits, std::move(hooks), std::move(folder));
  PROF_TRY(keeper.list({}));
  keeper.list_captures();
  keeper.remove_unfinished_captures();
  return keeper;
}

FolderKeeper::FolderKeeper(std::string dir, const FolderLimits& limits, Hooks hooks, PrivateFolder folder)
    : dir_(std::move(dir)), limits_(limits), hooks_(std::move(hooks)), folder_(std::move(folder)) {}

// The clock may have been wrong at any time, so names order only the runs, each by its last file. This run's come last.
Status FolderKeeper::list(std::string_view growing_name) {
  std::vector<IntervalFile> files;
  std::map<std::string, std::pair<u64, u64>> last_of_run;  // its sequence and start
  const std::vector<std::string> names = PROF_TRY(list_directory(".", folder_.fd()));
  for (const std::string& name : names) {
    std::optional<IntervalFile> file = name == growing_name ? std::nullopt : parse_interval_path(name);
    const std::optional<u64> bytes = file ? size_of_own_file(folder_.fd(), name) : std::nullopt;
    if (!bytes) continue;
    file->bytes = *bytes;
    std::pair<u64, u64>& last = last_of_run[file->run];
    last = std::max(last, {file->sequence, file->start_unix_ns});
    files.push_back(std::move(*file));
  }
  last_of_run[own_run_].second = ~u64{0};
  std::ranges::sort(files, [&](const IntervalFile& a, const IntervalFile& b) {
    if (a.run == b.run) return a.sequence < b.sequence;
    return std::tie(last_of_run[a.run].second, a.run) < std::tie(last_of_run[b.run].second, b.run);
  });
  intervals_.clear();
  interval_bytes_ = 0;
  for (IntervalFile& file : files) {
    interval_bytes_ += file.bytes;
    intervals_.push_back({std::move(file.path), file.start_unix_ns, file.bytes});
  }
  listed_ns_ = monotonic_ns();
  return {};
}

void FolderKeeper::list_captures() {
  captures_.clear();
  captures_folder_ = open_file("captures", O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, folder_.fd()).value_or(Fd());
  if (!captures_folder_) return;
  const int folder = captures_folder_.get();
  for (const std::string& name : list_directory(".", folder).value_or(std::vector<std::string>())) {
    const std::optional<u64> unix_ns = time_of_capture(name);
    if (const std::optional<u64> bytes = unix_ns ? size_of_own_file(folder, name) : std::nullopt)
      captures_.push_back({name, *unix_ns, *bytes});
  }
}

void FolderKeeper::remove_unfinished_captures() const {
  if (!captures_folder_) return;
  const int folder = captures_folder_.get();
  for (const std::string& name : list_directory(".", folder).value_or(std::vector<std::string>())) {
    if (is_unfinished_capture(name) && size_of_own_file(folder, name)) ::unlinkat(folder, name.c_str(), 0);
  }
}

Status FolderKeeper::make_room(const std::string& growing_path) { return tidy(growing_path, true); }

void FolderKeeper::add(const std::string& path) {
  const std::optional<IntervalFile> file = parse_interval_path(base_name(path));
  const std::optional<u64> bytes = file ? size_of_own_file(folder_.fd(), file->path) : std::nullopt;
  if (!bytes) return;
  own_run_ = file->run;
  intervals_.push_back({file->path, file->start_unix_ns, *bytes});
  interval_bytes_ += *bytes;
}

void FolderKeeper::finish() {
  if (folder_.is_in_place()) std::ignore = tidy({}, false);
}

Status FolderKeeper::tidy(const std::string& growing_path, bool more_to_come) {
  const std::string growing_name(base_name(growing_path));
  const bool moved = !folder_.is_in_place();
  if (moved) {
    folder_ = PROF_TRY(take_agents_folder(dir_, hooks_));
    hooks_.tell({fmt::format("{} was removed or replaced, so the agent has taken it anew", dir_)});
    most_held_bytes_ = 0;
  }
  const size_t files = intervals_.size() + captures_.size();
  if (moved || files <= kFilesListedEachTime || monotonic_ns() - listed_ns_ >= files * kListingPausePerFileNs)
    PROF_TRY(list(growing_name));
  list_captures();

  // The next interval may be somewhat larger than any of the last few.
  u64 usual_bytes = 0;
  for (size_t back = 1; back <= std::min(intervals_.size(), kIntervalsThatForetell); ++back)
    usual_bytes = std::max(usual_bytes, intervals_[intervals_.size() - back].bytes);
  const u64 growing_bytes = growing_name.empty() ? 0 : size_of_own_file(folder_.fd(), growing_name).value_or(0);
  const u64 whole_bytes = std::max(usual_bytes, growing_bytes) * 5 / 4;
  const u64 needed_bytes = more_to_come ? std::max(std::min(whole_bytes, limits_.max_bytes / 2), growing_bytes) : 0;

  if (growing_name.empty()) remove_expired();
  remove_beyond(limits_.max_bytes - std::min(limits_.max_bytes, needed_bytes));
  if (growing_bytes > limits_.max_bytes) {
    return fail(fmt::format("one interval is larger than --max-size ({})", format_size(limits_.max_bytes)),
                "raise --max-size, or shorten --every");
  }
  return more_to_come ? leave_disk_reserve(std::max(needed_bytes - growing_bytes, kFolderBlockBytes)) : Status();
}

// A file's age is summed from the steps between the starts of the files after it. No step counts for more than a tenth
// of the limit, because a long break cannot be told from a clock that was set forward.
void FolderKeeper::remove_expired() {
  const u64 now_ns = hooks_.unix_now_ns();
  const u64 longest_step_ns = std::max(limits_.every_ns, limits_.keep_for_ns / 10);
  const auto step = [&](u64 from_ns, u64 to_ns) {
    return to_ns < from_ns ? limits_.every_ns : std::min(to_ns - from_ns, longest_step_ns);
  };
  // Of the newest interval that is not yet counted, the age of its end.
  u64 age_ns = 0;
  u64 later_ns = now_ns;
  u64 earliest_ns = now_ns;
  size_t expired = intervals_.size();
  for (; expired > 0 && age_ns < limits_.keep_for_ns; --expired) {
    const u64 start_ns = intervals_[expired - 1].start_unix_ns;
    age_ns += step(start_ns, later_ns);
    later_ns = start_ns;
    earliest_ns = std::min(earliest_ns, start_ns);
  }
  while (expired-- > 0) remove_oldest(intervals_);
  // A capture stays as long as the intervals around it.
  while (!captures_.empty() && captures_.front().start_unix_ns < earliest_ns &&
         age_ns + step(captures_.front().start_unix_ns, earliest_ns) >= limits_.keep_for_ns)
    remove_oldest(captures_);
  if (now_ns - earliest_ns > limits_.keep_for_ns + 2 * longest_step_ns) {
    tell_once("age",
              {fmt::format("intervals from {} are kept beyond --keep-for, in case the clock was wrong",
                           format_clock_time(earliest_ns)),
               fmt::format("they go within {} of the agent's running time", format_clock_length(limits_.keep_for_ns))});
  }
}

// Neither one huge capture nor a storm of them may push out all the history.
void FolderKeeper::remove_beyond(u64 most_bytes) {
  while (held_bytes() > most_bytes) {
    const u64 capture_bytes = held_bytes() - interval_bytes_;
    const bool crowded = capture_bytes > most_bytes || (captures_.size() > 1 && capture_bytes > limits_.max_bytes / 2);
    std::deque<Kept>& files = crowded || capture_is_oldest() ? captures_ : intervals_;
    if (files.size() == 1 && files.front().bytes > limits_.max_bytes / 2) {
      tell_once("large", {fmt::format("{} is removed, as its {} leave no room within --max-size", files.front().name,
                                      format_size(files.front().bytes)),
                          "raise --max-size"});
    }
    tell_once("size", {fmt::format("{} has reached --max-size ({}), so its oldest files go before --keep-for is over",
                                   dir_, format_size(limits_.max_bytes))});
    remove_oldest(files);
  }
}

// If another program is filling the disk, the history tells which. So at most half of it is given up, and then only if
// that is enough.
Status FolderKeeper::leave_disk_reserve(u64 bytes) {
  const u64 held = held_bytes();
  most_held_bytes_ = std::max(most_held_bytes_, held);
  const std::optional<DiskShortage> lack = disk_shortage(dir_, bytes, limits_.min_free_bytes);
  if (!lack) return {};
  const auto no_room = [&] {
    return fail(fmt::format("there is no space to spare for {}: {}", dir_, lack->text),
                "free some space, or lower --min-free; the agent then goes on by itself");
  };
  if (held < lack->bytes + most_held_bytes_ / 2 || intervals_.size() < 2 * lack->files) return no_room();
  tell_once("disk", {fmt::format("the oldest files of {} go early to spare the disk: {}", dir_, lack->text),
                     "free some space, or lower --min-free"});
  // Some file systems take seconds to show what was freed, so it is not asked again.
  for (u64 files = 0; held - held_bytes() < lack->bytes || files < lack->files; ++files) {
    if (!remove_oldest(capture_is_oldest() ? captures_ : intervals_)) return no_room();
  }
  return {};
}

bool FolderKeeper::capture_is_oldest() const {
  return !captures_.empty() &&
         (intervals_.empty() || captures_.front().start_unix_ns < intervals_.front().start_unix_ns);
}

bool FolderKeeper::remove_oldest(std::deque<Kept>& files) {
  if (files.empty()) return false;
  const bool is_interval = &files == &intervals_;
  const Kept file = std::move(files.front());
  files.pop_front();
  if (is_interval) interval_bytes_ -= file.bytes;
  const int folder = is_interval ? folder_.fd() : captures_folder_.get();
  if (::unlinkat(folder, file.name.c_str(), 0) == 0 || errno == ENOENT) return true;
  const int error = errno;
  tell_once("unlink", {fail_errno(error, fmt::format("cannot remove {} from {}", file.name, dir_)).value().message});
  return false;
}

u64 FolderKeeper::held_bytes() const {
  u64 bytes = interval_bytes_;
  for (const Kept& capture : captures_) bytes += capture.bytes;
  return bytes;
}

void FolderKeeper::tell_once(std::string_view topic, const Notice& notice) {
  if (told_.insert(topic).second) hooks_.tell(notice);
}

}  // namespace prof
