#include "probes/prompt_source.h"

#include <fcntl.h>
#include <sched.h>

#include "base/units.h"
#include "probes/cpu_reader.h"

namespace prof {
namespace {

// With more CPUs than this, one gets its reader only once something has been sampled on it. That sample goes without.
constexpr size_t kMostEagerReaders = 16;
// A reader, or a thread's log, that has had nothing to do for this long is let go.
constexpr u64 kReaderIdleNs = 2 * kNsPerSecond;
// The readers outlast the last probe by this, so that they are there when a command or a script's next step starts.
constexpr u64 kReadersLingerNs = 200 * kNsPerMs;

// Events that count hits may come a million times a second, and each wake-up takes the target microseconds. Switches
// are needed for waits, but those of a whole CPU include the reader's own, which would wake it for ever.
bool is_worth_waking_for(const OpenEvent& event) {
  const Attr& attr = event.spec.attr;
  if (attr.sample_period == 0 || !(attr.sample_type & PERF_SAMPLE_CALLCHAIN) || event.counters.empty()) return false;
  if (samples_switches(attr)) return thread_of(event.counters.front().scope).has_value();
  const bool counts_hits =
      attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT || attr.type == PERF_TYPE_BREAKPOINT;
  return attr.freq || is_clock(attr) || !counts_hits;
}

class ReaderPosts : public PromptSource {
 public:
  ReaderPosts(SampleProbes& probes, EventSet& events, size_t family, const EventTable& opened, Kernel& kernel,
              const Roots& roots)
      : context_{probes, *this, events, opened, roots, clock_of(opened), {kernel, clock_of(opened)}} {
    std::vector<cpu_set_t> allowed(kCpuLimit / CPU_SETSIZE);
    const size_t size = allowed.size() * sizeof(cpu_set_t);
    ::sched_getaffinity(0, size, allowed.data());
    for (OpenRing& open : events.rings()) {
      const std::optional<int> cpu = cpu_of(open.scope);
      if (open.family == family && cpu && CPU_ISSET_S(*cpu, size, allowed.data()))
        posts_[static_cast<u32>(*cpu)].ring = &open.ring;
    }
    context_.wakes.resize(opened.size());
    for (const OpenEvent& event : events.events()) {
      if (event.spec.ring != family || !is_worth_waking_for(event)) continue;
      for (const Counter& counter : event.counters) {
        const auto post = posts_.find(static_cast<u32>(cpu_of(counter.scope).value_or(-1)));
        const std::optional<size_t> index = opened.find_id(counter.id);
        if (post == posts_.end() || !index) continue;
        post->second.descriptors.push_back(counter.fd.get());
        context_.wakes[*index] = true;
      }
    }
    // Beside a trace, samples are on a clock that cannot be read here.
    const bool has_clock = opened.all().back().attr.use_clockid;
    std::erase_if(posts_, [&](const auto& post) { return !has_clock || post.second.descriptors.empty(); });
  }

  ~ReaderPosts() override {
    if (!keeper_.joinable()) return;
    stopping_ = true;
    ::pthread_kill(keeper_.native_handle(), kSampleSignal);
    keeper_.join();
  }

  bool turn_on(const SampleProbe& probe, u32 pid, const ProbeParameters& /*parameters*/) override {
    if (!probe.can_read() || posts_.empty() || (!context_.is_probed(pid) && !may_read_memory(pid))) return false;
    const std::lock_guard lock(context_.mutex);
    const bool is_first = context_.probed.empty();
    try {
      if (!keeper_.joinable()) keeper_ = std::thread(&ReaderPosts::keep_posts, this);
    } catch (const std::system_error&) {
      return false;
    }
    has_started_ = true;
    context_.probed.emplace(pid, &probe);
    if (is_first) ::pthread_kill(keeper_.native_handle(), kSampleSignal);
    return true;
  }

  void turn_off(const SampleProbe& probe, u32 pid) override {
    const std::lock_guard lock(context_.mutex);
    context_.probed.erase({pid, &probe});
    wanted_until_ns_ = clock_ns(context_.clock) + kReadersLingerNs;
  }

  void catch_up(const Sample& sample) override {
    const auto post = posts_.find(sample.cpu);
    const std::optional<size_t> event = context_.event_of(sample.id);
    if (post != posts_.end() && event && context_.wakes[*event]) {
      const std::shared_lock lock(post->second.mutex);
      if (post->second.reader) post->second.reader->catch_up(sample.time_ns);
    }
    context_.probes.deliver_early();
    // Or it could be given the words of the sample before it.
    context_.give_up(sample.pid, sample.tid, sample.time_ns);
  }

  bool has_started() const override { return has_started_; }

  bool was_readers_time(u32 cpu, u64 from_ns, u64 until_ns) const override {
    const auto post = posts_.find(cpu);
    return post != posts_.end() && post->second.turns.fill(from_ns, until_ns);
  }

 private:
  // A CPU. Only the keeper changes it.
  struct Post {
    Ring* ring = nullptr;
    std::vector<int> descriptors;
    bool is_signalling = false;  // to its reader, or else to the keeper
    u64 head = 0;                // of the ring, when it was last seen to move
    u64 moved_ns = 0;
    ReaderTurns turns;
    std::shared_mutex mutex;
    std::unique_ptr<CpuReader> reader;
  };

  static clockid_t clock_of(const EventTable& opened) { return opened.all().back().attr.clockid; }

  bool has_probes() const {
    const std::shared_lock lock(context_.mutex);
    return !context_.probed.empty();
  }

  // The keeper starts and ends the readers, and is woken by the samples of CPUs that have none.
  void keep_posts() {
    ::pthread_setname_np(::pthread_self(), "prof-probes");
    const sigset_t signals = block_sample_signal();
    u64 checked_ns = 0;
    while (!stopping_) {
      const u64 now_ns = clock_ns(context_.clock);
      const bool is_probing = has_probes();
      const bool lingers = !is_probing && now_ns < wanted_until_ns_;
      const bool is_wanted = is_probing || lingers;
      const bool checks = now_ns - checked_ns > kReaderIdleNs / 2;
      for (auto& [cpu, post] : posts_) {
        // A counter that has been reopened, as when its CPU came back online, has forgotten to signal.
        if (!is_wanted || (checks && !(::fcntl(post.descriptors.front(), F_GETFL) & O_ASYNC))) vacate(post);
        if (is_wanted) keep_post(cpu, post, now_ns);
      }
      if (checks) {
        context_.logs.stop_unused(now_ns - std::min(now_ns, kReaderIdleNs));
        checked_ns = now_ns;
      }
      const timespec rest = lingers ? timespec{0, static_cast<long>(kReadersLingerNs)} : timespec{1, 0};
      ::sigtimedwait(&signals, nullptr, &rest);
    }
    for (auto& [cpu, post] : posts_) vacate(post);
  }

  void keep_post(u32 cpu, Post& post, u64 now_ns) {
    const u64 head = post.ring->head();
    const bool has_moved = std::exchange(post.head, head) != head && post.is_signalling;
    if (has_moved) post.moved_ns = now_ns;
    const bool is_eager = posts_.size() <= kMostEagerReaders;
    if (post.reader && !is_eager && now_ns - post.moved_ns > kReaderIdleNs) vacate(post);
    if (!post.reader && (has_moved || (is_eager && !post.is_signalling))) {
      try {
        auto reader = std::make_unique<CpuReader>(context_, *post.ring, cpu, post.descriptors, post.turns);
        const std::lock_guard lock(post.mutex);
        post.reader = std::move(reader);
      } catch (const std::exception&) {
        // It is tried again at the next check.
        stop_signalling_samples(post.descriptors);
      }
    } else if (!post.is_signalling) {
      signal_samples_to_caller(post.descriptors);
    }
    post.is_signalling = true;
  }

  static void vacate(Post& post) {
    if (!std::exchange(post.is_signalling, false)) return;
    std::unique_lock lock(post.mutex);
    std::unique_ptr<CpuReader> reader = std::move(post.reader);
    lock.unlock();
    if (!reader) stop_signalling_samples(post.descriptors);
  }

  ReaderContext context_;
  std::map<u32, Post> posts_;  // by CPU
  std::atomic<bool> has_started_ = false;
  std::atomic<u64> wanted_until_ns_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread keeper_;
};

}  // namespace

std::shared_ptr<PromptSource> make_prompt_source(SampleProbes& probes, EventSet& events, size_t family,
                                                 const EventTable& opened, Kernel& kernel, const Roots& roots) {
  return std::make_shared<ReaderPosts>(probes, events, family, opened, kernel, roots);
}

}  // namespace prof
