#include "load/sum_history.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <condition_variable>
#include <set>

#include "base/hash.h"
#include "base/lone_thread.h"
#include "base/parallel.h"
#include "load/load_profile.h"
#include "profile/merge.h"
#include "profile/thread_states.h"
#include "samples/scan.h"
#include "symbols/debuginfod.h"
#include "symbols/image_file.h"
#include "symbols/kernel_listing.h"

namespace prof {
namespace {

// Tells apart the holders of one id over many files. Each file knows only of the changes within it, so an id that comes
// back under other names is taken for another task.
class IdHolders {
 public:
  void see(u32 id, u64 name) { seen_[id].push_back(name); }
  void end_file() {
    for (auto& [id, names] : std::exchange(seen_, {})) {
      Holder& holder = holders_[id];
      if (!holder.names.empty() && std::ranges::find_first_of(names, holder.names) == names.end()) ++holder.number;
      holder.names = std::move(names);
    }
  }
  u64 number(u32 id) const {
    const auto found = holders_.find(id);
    return found == holders_.end() ? 0 : found->second.number;
  }

 private:
  struct Holder {
    u64 number = 0;
    std::vector<u64> names;
  };
  absl::flat_hash_map<u32, Holder> holders_;
  absl::flat_hash_map<u32, std::vector<u64>> seen_;
};

// Makes one thread of all that have one name, apart from those whose ids are wanted.
class TaskFolder {
 public:
  explicit TaskFolder(const Selection& selection) : selection_(selection) {}

  void apply(Profile& profile) {
    const bool keeps_all = selection_.keep_tasks || has_wall_time(profile);
    for (Profile::Thread& thread : profile.threads) {
      const u64 name = hash64(as_bytes(thread.comm));
      // Thread 0 is an idle CPU.
      if (keeps_all || thread.tid == 0 || std::ranges::count(selection_.filter.pids, thread.pid) != 0 ||
          std::ranges::count(selection_.filter.tids, thread.tid) != 0) {
        threads_.see(thread.tid, name);
        if (thread.tid == thread.pid) processes_.see(thread.pid, name);
      } else {
        thread = {.pid = kNoTask, .tid = kNoTask, .comm = std::move(thread.comm), .host = thread.host, .born = name};
      }
    }
    threads_.end_file();
    processes_.end_file();
    for (Profile::Thread& thread : profile.threads) {
      if (thread.tid == kNoTask) continue;
      thread.born += threads_.number(thread.tid);
      thread.process_born += processes_.number(thread.pid);
    }
  }

 private:
  const Selection& selection_;
  IdHolders threads_;
  IdHolders processes_;
};

// Keeps one of the notices that differ only in their numbers, and a few of each kind.
class NoticeSieve {
 public:
  void add(Notice notice) {
    constexpr size_t kMostOfOneKind = 8;
    std::string words = notice.message;
    std::erase_if(words, [](char c) { return (c >= '0' && c <= '9') || c == '.' || c == ','; });
    std::set<std::string>& seen = seen_[notice.kind];
    if (seen.size() < kMostOfOneKind && seen.insert(std::move(words)).second) kept.push_back(std::move(notice));
  }

  std::vector<Notice> kept;

 private:
  std::map<NoticeKind, std::set<std::string>> seen_;
};

// Runs `make(index)` on several threads, and `take(index, made)` for one index at a time, in order.
template <typename Made>
void make_ahead(size_t count, const std::function<Made(size_t)>& make, const std::function<void(size_t, Made&)>& take) {
  const size_t workers = std::min({count, usable_cpus(), Scan::kMostThreads});
  const size_t most_waiting = 2 * workers + 2;
  std::mutex mutex;
  std::condition_variable moved;
  std::map<size_t, Made> ready;
  size_t started = 0;
  size_t taken = 0;
  bool ended = false;
  run_workers(workers, [&](size_t /*worker*/) {
    const LoneThread alone;
    // However it ends, so that no thread waits for one that has thrown.
    const absl::Cleanup release_others = [&] {
      const std::lock_guard lock(mutex);
      ended = true;
      moved.notify_all();
    };
    std::unique_lock lock(mutex);
    while (true) {
      moved.wait(lock, [&] { return ended || started < taken + most_waiting; });
      if (ended || started == count) return;
      const size_t index = started++;
      lock.unlock();
      Made made = make(index);
      lock.lock();
      ready.emplace(index, std::move(made));
      // While one is being taken it is out of `ready`, so no other thread gets in here.
      while (auto next = ready.extract(taken)) {
        lock.unlock();
        take(next.key(), next.mapped());
        next = {};
        lock.lock();
        ++taken;
        moved.notify_all();
      }
    }
  });
}

class HistorySummer {
 public:
  HistorySummer(ClockRange range, const Selection& selection)
      : range_(range),
        slices_(selection.load.slices),
        options_(selection.load),
        tasks_(selection),
        merger_({.keep_slices = true,
                 .by_name = true,
                 .keep_addresses = selection.load.keep_addresses || selection.load.symbols.lines}) {
    options_.slices = 1;
    SymbolOptions& symbols = options_.symbols;
    wants_files_ = symbols.symfs || !symbols.vmlinux.empty() || !symbols.kallsyms.empty();
    if (!symbols.kernel_listing) symbols.kernel_listing = std::make_shared<KernelListing>(symbols);
    symbols.debuginfod = Debuginfod::from_environment();
  }

  struct Part {
    OpenedInterval opened;
    Profile profile;
  };

  Part read(const IndexedInterval& interval) const {
    Part part{open_interval(interval, range_)};
    if (!part.opened.recording) return part;
    if (Result<Profile> profile = load(*part.opened.recording)) {
      part.profile = std::move(*profile);
    } else {
      part.opened.recording.reset();
      part.opened.damage.push_back({profile.error().message, "it is left out"});
    }
    return part;
  }

  void add(const IndexedInterval& interval, Part& part) {
    if (!part.opened.recording) return;
    const Recording& recording = *part.opened.recording;
    Profile& profile = part.profile;
    sum_.kept_samples += recording.survey().samples;
    for (Notice& notice : profile.notices) notices_.add(std::move(notice));
    for (Notice& damage : std::span(profile.damage).subspan(recording.survey().damage.size()))
      part.opened.damage.push_back(std::move(damage));
    tasks_.apply(profile);
    merger_.add(profile, "run " + interval.file.run);
  }

  HistorySum finish() && {
    sum_.profile = std::move(merger_).finish();
    sum_.profile.notices = std::move(notices_.kept);
    if (options_.symbols.debuginfod) sum_.failed_downloads = options_.symbols.debuginfod->notices();
    return std::move(sum_);
  }

 private:
  Result<Profile> load(const Recording& recording) const {
    LoadOptions options = options_;
    options.times = {PROF_TRY(on_sample_clock(recording, range_))};
    // The agent stored the names that there were. Looking for more would open each binary once for each file.
    if (!wants_files_) options.symbols.held = [](const Image& /*image*/) { return std::optional<NamedElf>(); };
    const u64 lead_ns = wall_clock_lead(recording);
    ReadingContext context(recording, options.symbols);
    return load_profile(context, options, nullptr, {{range_.since_ns - lead_ns, range_.until_ns - lead_ns}, slices_});
  }

  const ClockRange range_;
  const u16 slices_;
  LoadOptions options_;
  bool wants_files_ = false;
  TaskFolder tasks_;
  NoticeSieve notices_;
  ProfileMerger merger_;
  HistorySum sum_;
};

}  // namespace

Result<HistorySum> sum_history(const FolderIndex& folder, ClockRange range, const Selection& selection,
                               CoverageTally& tally, ReadProgress& progress) {
  using Part = HistorySummer::Part;
  const std::vector<const IndexedInterval*> chosen = folder.choose(range);
  HistorySummer summer(range, selection);
  tally.add_folder(folder);
  progress.start_pass(ReadProgress::Stage::Reading);
  make_ahead<Part>(
      chosen.size(), [&](size_t index) { return summer.read(*chosen[index]); },
      [&](size_t index, Part& part) {
        summer.add(*chosen[index], part);
        tally.add_interval(*chosen[index], part.opened);
        progress.reach(index + 1, chosen.size());
      });
  progress.enter(ReadProgress::Stage::Finishing);
  return std::move(summer).finish();
}

}  // namespace prof
