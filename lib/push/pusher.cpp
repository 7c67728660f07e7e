#include "push/pusher.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <random>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "push/converter.h"
#include "push/push_cursor.h"
#include "push/store_protocol.h"

namespace prof {
namespace {

using PushClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kFirstPushPause(250);
constexpr std::chrono::milliseconds kLongestPushPause = std::chrono::minutes(1);
constexpr u64 kLongestRetryAfterS = 3600;
constexpr std::chrono::minutes kPushReminder(15);
// At the end: for the next profile to be taken, and for all of them.
constexpr std::chrono::seconds kPatienceForOne(2);
constexpr std::chrono::seconds kPatienceForAll(5);
constexpr int kConversionAttempts = 3;
// With more intervals waiting, converting gets at most a fifth of one CPU.
constexpr size_t kLongBacklog = 30;

// Each run in its own order, whatever the clock did, and the runs by their earliest files. `files` are by their start.
std::deque<IntervalFile> in_sending_order(std::vector<IntervalFile> files) {
  std::map<std::string, size_t> ranks;
  for (const IntervalFile& file : files) ranks.try_emplace(file.run, ranks.size());
  std::ranges::sort(files, {}, [&](const IntervalFile& file) { return std::pair(ranks.at(file.run), file.sequence); });
  return {files.begin(), files.end()};
}

bool was_deleted(const IntervalFile& file) { return ::access(file.path.c_str(), F_OK) != 0 && errno == ENOENT; }

std::string describe_answer(const StoreAnswer& answer) {
  return answer.words.empty() ? answer.status : fmt::format("{}: {}", answer.status, answer.words);
}

// For what can befall thousands of intervals in a row.
class RepeatedTrouble {
 public:
  // Whether this one is to be told: the first ten are, and then every hundredth.
  bool count(Notice& notice) {
    if (++times_ >= 10) notice.message += fmt::format(" ({} so far; only every hundredth is told)", times_);
    return times_ <= 10 || times_ % 100 == 0;
  }

 private:
  u64 times_ = 0;
};

}  // namespace

class Pusher::Sender {
 public:
  Sender(PushOptions options, std::string dir, std::function<void(const Notice&)> tell, StoreProtocol protocol,
         std::unique_ptr<HttpClient> http, PushCursor cursor, std::deque<IntervalFile> queue)
      : options_(std::move(options)),
        dir_(std::move(dir)),
        tell_(std::move(tell)),
        protocol_(std::move(protocol)),
        http_(std::move(http)),
        cursor_(std::move(cursor)),
        queue_(std::move(queue)) {
    // The thread is born with the signals blocked, so it cannot take one that the recorder is waiting for.
    sigset_t blocked;
    sigset_t before;
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS}) ::sigdelset(&blocked, fault);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
    thread_ = std::thread([this] { run(); });
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  ~Sender() { end(); }

  void finished(IntervalFile file) {
    // The agent does not announce a file that it could not finish, though most of it may be there.
    std::vector<IntervalFile> files;
    if (file.sequence > next_sequence_) files = list_intervals(dir_).value_or(files);
    std::erase_if(files, [&](const IntervalFile& other) {
      return other.run != file.run || other.sequence < next_sequence_ || other.sequence >= file.sequence;
    });
    next_sequence_ = file.sequence + 1;
    files.push_back(std::move(file));
    const std::lock_guard lock(mutex_);
    std::ranges::move(in_sending_order(std::move(files)), std::back_inserter(queue_));
    changed_.notify_all();
  }

  void stop() {
    {
      std::unique_lock lock(mutex_);
      stopping_ = true;
      changed_.notify_all();
      const auto deadline = PushClock::now() + kPatienceForAll;
      for (bool moving = true; moving && !ended_ && PushClock::now() < deadline;) {
        moving = changed_.wait_until(lock, std::min(deadline, PushClock::now() + kPatienceForOne),
                                     [&, before = steps_] { return ended_ || steps_ != before; });
      }
    }
    end();
    Notice summary{fmt::format("pushed {}", count_of(taken_, "profile"))};
    if (rejected_ != 0) summary.message += fmt::format(", and {} rejected {}", protocol_.store_name(), rejected_);
    if (!queue_.empty()) {
      summary.message += fmt::format("; {} not sent yet", count_of(queue_.size(), "interval"));
      summary.remedy = fmt::format("the next agent with --push on {} sends what is left", dir_);
    }
    tell_(summary);
  }

 private:
  void end() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = cancelled_ = true;
      changed_.notify_all();
    }
    http_->cancel();
    converter_.cancel();
    if (thread_.joinable()) thread_.join();
  }

  void run() {
    ::pthread_setname_np(::pthread_self(), "prof-push");
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
      if (cancelled_ || queue_.empty()) break;
      const IntervalFile file = queue_.front();
      const bool catching_up = queue_.size() > kLongBacklog;
      lock.unlock();
      const bool done = push_interval(file, catching_up);
      if (done) check_saved(cursor_.pass(file));
      lock.lock();
      if (!done) break;
      queue_.pop_front();
    }
    ended_ = true;
    changed_.notify_all();
  }

  // False if it was left for the next agent.
  bool push_interval(const IntervalFile& file, bool catching_up) {
    const auto began = PushClock::now();
    const std::optional<IntervalSeries> series = convert(file);
    if (!series) return false;
    if (catching_up) rest(4 * std::min<PushClock::duration>(PushClock::now() - began, std::chrono::seconds(1)));
    note_step();
    if (!series->damage.empty()) {
      tell_of(unread_, {fmt::format("{} of {} can be pushed: {}", series->profiles.empty() ? "nothing" : "only a part",
                                    base_name(file.path), series->damage)});
    }
    std::vector<std::string> refusals;
    size_t index = cursor_.profiles_done(file);
    for (; index < series->profiles.size(); ++index) {
      const SeriesProfile& profile = series->profiles[index];
      const std::optional<StoreAnswer> answer = deliver(file, profile);
      if (!answer) break;
      check_saved(cursor_.note_profiles_done(file, index + 1));
      note_step();
      if (answer->verdict == StoreAnswer::Verdict::Taken) {
        ++taken_;
      } else {
        ++rejected_;
        refusals.push_back(fmt::format("{}: {}", profile.labels.at("service_name"), describe_answer(*answer)));
      }
    }
    if (!refusals.empty()) {
      tell_of(refused_, {fmt::format("{} rejected {} of {}, starting with that of {}", protocol_.store_name(),
                                     count_of(refusals.size(), "profile"), base_name(file.path), refusals.front()),
                         "a rejected profile is not sent again; 'prof report' still reads the file"});
    }
    return index >= series->profiles.size() || give_up_if_deleted(file);
  }

  bool give_up_if_deleted(const IntervalFile& file) {
    if (!was_deleted(file)) return false;
    tell_of(deleted_, {fmt::format("{} was deleted before it could be pushed", base_name(file.path)),
                       "--keep-for and --max-size limit how long an outage may last"});
    return true;
  }

  // Empty if the agent ends first.
  std::optional<IntervalSeries> convert(const IntervalFile& file) {
    for (int attempts = 0; !give_up_if_deleted(file);) {
      Result<IntervalSeries> series = converter_.convert(file.path);
      if (series) return std::move(*series);
      const Error& error = series.error();
      if (is_cancelled()) return std::nullopt;
      if (error.errno_value == 0 && ++attempts == kConversionAttempts) return IntervalSeries{.damage = error.message};
      if (!back_off(error.message, {fmt::format("cannot push {} yet: {}", base_name(file.path), error.message)}))
        return std::nullopt;
    }
    return IntervalSeries();
  }

  // Until the store takes or rejects it. Empty if the agent ends first, or the file is deleted.
  std::optional<StoreAnswer> deliver(const IntervalFile& file, const SeriesProfile& profile) {
    while (true) {
      const Result<StoreAnswer> answer = post(profile);
      if (answer && answer->verdict != StoreAnswer::Verdict::Later) {
        if (!std::exchange(trouble_, {}).empty()) tell_({fmt::format("pushing to {} again", options_.url)});
        pause_ = kFirstPushPause;
        return *answer;
      }
      if (is_cancelled()) return std::nullopt;
      const Notice notice{fmt::format("cannot push to {}, and will try again: {}", options_.url,
                                      answer ? describe_answer(*answer) : answer.error().message),
                          answer ? answer->remedy : answer.error().remedy};
      const std::string cause = answer ? answer->status : std::to_string(answer.error().errno_value);
      if (!back_off(cause, notice, answer ? answer->retry_after_s : 0) || was_deleted(file)) return std::nullopt;
    }
  }

  Result<StoreAnswer> post(const SeriesProfile& profile) {
    const std::string token = PROF_TRY(read_push_token(options_));
    return protocol_.judge(PROF_TRY(http_->post(protocol_.request(profile, token))), token);
  }

  // Tells of a cause when it is new, and now and then while it lasts. False if the agent is ending.
  bool back_off(const std::string& cause, const Notice& notice, u64 retry_after_s = 0) {
    if (std::exchange(trouble_, cause) != cause || PushClock::now() > remind_at_) {
      tell_(notice);
      remind_at_ = PushClock::now() + kPushReminder;
    }
    const auto pause =
        std::max<std::chrono::milliseconds>(std::exchange(pause_, std::min(2 * pause_, kLongestPushPause)),
                                            std::chrono::seconds(std::min(retry_after_s, kLongestRetryAfterS)));
    // So that a fleet does not come back all at once.
    return rest(pause + pause * std::uniform_int_distribution(0, 25)(random_) / 100);
  }

  bool rest(PushClock::duration time) {
    std::unique_lock lock(mutex_);
    return !changed_.wait_for(lock, time, [&] { return stopping_; });
  }

  bool is_cancelled() {
    const std::lock_guard lock(mutex_);
    return cancelled_;
  }

  void note_step() {
    const std::lock_guard lock(mutex_);
    ++steps_;
    changed_.notify_all();
  }

  void check_saved(const Status& saved) {
    if (!saved) tell_of(unsaved_, {saved.error().message, "after a restart, some profiles may be pushed twice"});
  }

  void tell_of(RepeatedTrouble& trouble, Notice notice) {
    if (trouble.count(notice)) tell_(notice);
  }

  const PushOptions options_;
  const std::string dir_;
  const std::function<void(const Notice&)> tell_;
  const StoreProtocol protocol_;
  const std::unique_ptr<HttpClient> http_;
  Converter converter_;
  u64 next_sequence_ = 0;  // belongs to the caller of finished()

  // These belong to the thread.
  PushCursor cursor_;
  std::string trouble_;  // that was last told, while it lasts
  PushClock::time_point remind_at_;
  std::chrono::milliseconds pause_ = kFirstPushPause;
  std::minstd_rand random_{std::random_device()()};
  RepeatedTrouble unread_, refused_, deleted_, unsaved_;
  u64 taken_ = 0;
  u64 rejected_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<IntervalFile> queue_;  // the first is being sent
  u64 steps_ = 0;
  bool stopping_ = false;  // nothing is tried twice any more
  bool cancelled_ = false;
  bool ended_ = false;
  std::thread thread_;
};

Pusher::Pusher(std::unique_ptr<Sender> sender) : sender_(std::move(sender)) {}

Pusher::~Pusher() = default;

Result<std::unique_ptr<Pusher>> Pusher::start(const PushOptions& options, const std::string& dir,
                                              std::function<void(const Notice&)> tell) {
  StoreProtocol protocol = PROF_TRY(StoreProtocol::choose(options));
  const bool has_token = !PROF_TRY(read_push_token(options)).empty();
  std::unique_ptr<HttpClient> http = PROF_TRY(HttpClient::open(protocol.url(), options.ca_file));
  std::vector<IntervalFile> files = PROF_TRY(list_intervals(dir));
  PushCursor cursor = PROF_TRY(PushCursor::open(dir, files));
  std::erase_if(files, [&](const IntervalFile& file) { return cursor.has_passed(file); });

  tell({fmt::format("pushing to {} at {}{}", protocol.store_name(), protocol.url(),
                    files.empty() ? "" : ", starting with " + count_of(files.size(), "earlier interval"))});
  if (has_token && options.url.starts_with("http:"))
    tell({"the token is sent without encryption", "use https:// unless you trust the network"});
  if (cursor.was_damaged()) tell({fmt::format("{}/pushed is damaged, so some intervals may be pushed twice", dir)});
  return std::unique_ptr<Pusher>(
      new Pusher(std::make_unique<Sender>(options, dir, std::move(tell), std::move(protocol), std::move(http),
                                          std::move(cursor), in_sending_order(std::move(files)))));
}

void Pusher::finished(const std::string& path) {
  if (std::optional<IntervalFile> file = parse_interval_path(path)) sender_->finished(std::move(*file));
}

void Pusher::stop() { sender_->stop(); }

}  // namespace prof
