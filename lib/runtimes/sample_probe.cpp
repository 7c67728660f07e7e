#include "runtimes/sample_probe.h"

#include <algorithm>

namespace prof {
namespace {

// Captures are kept for about a second. Past this many bytes only their absence is noted, and past twice as many,
// nothing.
constexpr size_t kMostCaptureBytes = size_t{64} << 20;
// An older kernel times a sample microseconds after its probe has run, unless a hypervisor takes the CPU away.
constexpr u64 kLongestCaptureLeadNs = 50'000'000;
constexpr size_t kMostEarlyReadings = 1024;

}  // namespace

struct KeptCapture {
  std::vector<u64> words;
  std::optional<ProbeMiss> miss;
  bool is_early = false;
  u64 pc = 0;
  u64 sample_ns = 0;  // of the sample that has claimed it

  size_t bytes() const { return 128 + words.capacity() * sizeof(u64); }
};

struct ProbedProcess::State {
  State(const SampleProbe& its_probe, u32 its_pid) : probe(its_probe), pid(its_pid) {}

  void turn_off() {
    const std::lock_guard lock(switch_mutex);
    if (ProbeSource* const from = source; from != nullptr && !ended) from->turn_off(probe, pid);
    ended = true;
  }

  const SampleProbe& probe;
  const u32 pid;
  std::atomic<ProbeSource*> source = nullptr;

  std::mutex listener_mutex;  // taken first
  CaptureListener listener;

  std::mutex switch_mutex;
  ProbeParameters parameters{};
  std::atomic<bool> ended = false;

  std::mutex captures_mutex;
  std::map<std::pair<u64, u64>, KeptCapture> captures;  // by tid and time
  bool closed = false;
};

ProbedProcess::~ProbedProcess() {
  state_->turn_off();
  {
    const std::scoped_lock lock(state_->listener_mutex, state_->captures_mutex);
    state_->listener = {};
    state_->closed = true;
    for (const auto& [key, capture] : state_->captures) probes_.kept_bytes_ -= capture.bytes();
    state_->captures.clear();
  }
  const std::unique_lock lock(probes_.mutex_);
  const auto [first, last] = probes_.states_.equal_range(state_->pid);
  probes_.states_.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == state_; }));
}

void ProbedProcess::set_parameters(const ProbeParameters& parameters) {
  const std::lock_guard lock(state_->switch_mutex);
  state_->parameters = parameters;
  if (ProbeSource* const source = state_->source; source != nullptr && !state_->ended)
    source->turn_on(state_->probe, state_->pid, parameters);
}

std::optional<ProbeMiss> ProbedProcess::words_of(const Sample& sample, std::vector<u64>& words) {
  words.clear();
  ProbeSource* const source = state_->source;
  if (source == nullptr) return ProbeMiss::Unavailable;
  source->catch_up(sample);

  const std::lock_guard lock(state_->captures_mutex);
  const auto after = state_->captures.upper_bound({sample.tid, sample.time_ns});
  if (after == state_->captures.begin()) return ProbeMiss::NotTaken;
  auto& [key, capture] = *std::prev(after);
  const u64 longest_lead_ns = capture.is_early ? kLongestCaptureLeadNs : 0;
  if (key.first != sample.tid || sample.time_ns - key.second > longest_lead_ns) return ProbeMiss::NotTaken;
  if (capture.miss) return capture.miss;
  const bool is_elsewhere =
      sample.cpu_mode() == PERF_RECORD_MISC_USER && capture.is_early && capture.pc != 0 && capture.pc != sample.ip;
  if (is_elsewhere || (capture.sample_ns != 0 && capture.sample_ns != sample.time_ns)) return ProbeMiss::NotTaken;
  capture.sample_ns = sample.time_ns;
  words = capture.words;
  return std::nullopt;
}

std::unique_ptr<ProbedProcess> SampleProbes::watch(const SampleProbe& probe, u32 pid, const ProbeParameters& parameters,
                                                   CaptureListener listener) {
  for (const auto& earlier : states_of(pid)) {
    if (&earlier->probe == &probe) earlier->turn_off();
  }
  const auto state = std::make_shared<State>(probe, pid);
  state->parameters = parameters;
  state->listener = std::move(listener);
  {
    const std::unique_lock lock(mutex_);
    states_.emplace(pid, state);
  }
  for (const auto& source : sources_) {
    if (!source->turn_on(probe, pid, parameters)) continue;
    state->source = source.get();
    break;
  }
  return std::unique_ptr<ProbedProcess>(new ProbedProcess(*this, state));
}

void SampleProbes::remove_sources() {
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [pid, state] : states_) {
      state->turn_off();
      state->source = nullptr;
    }
  }
  sources_.clear();
}

std::vector<std::shared_ptr<ProbedProcess::State>> SampleProbes::states_of(u32 pid) const {
  std::vector<std::shared_ptr<State>> found;
  const std::shared_lock lock(mutex_);
  for (auto [entry, last] = states_.equal_range(pid); entry != last; ++entry) found.push_back(entry->second);
  return found;
}

bool SampleProbes::is_watched(const SampleProbe& probe, u32 pid) const {
  const std::shared_lock lock(mutex_);
  const auto [first, last] = states_.equal_range(pid);
  return std::any_of(first, last, [&](const auto& entry) { return &entry.second->probe == &probe; });
}

void SampleProbes::deliver(const SampleProbe& probe, const ProbedThread& thread, CaptureTime time,
                           std::vector<u64> words, std::optional<ProbeMiss> miss) {
  const auto states = states_of(static_cast<u32>(thread.pid));
  const auto newest =
      std::find_if(states.rbegin(), states.rend(), [&](const auto& it) { return &it->probe == &probe; });
  if (newest != states.rend()) keep(**newest, thread, time, std::move(words), miss);
}

SampleProbes::Readings SampleProbes::run_routines(const ProbeSource& source, u32 pid, const ProbedThread& thread,
                                                  const TargetMemory& memory) const {
  Readings read;
  for (const auto& state : states_of(pid)) {
    if (state->source != &source || state->ended) continue;
    std::unique_lock lock(state->switch_mutex);
    const ProbeParameters parameters = state->parameters;
    lock.unlock();
    state->probe.read(thread, parameters, memory, read.emplace_back(state, std::vector<u64>()).second);
  }
  return read;
}

void SampleProbes::read_now(const ProbeSource& source, const ProbedThread& thread, u64 time_ns,
                            const TargetMemory& memory, const std::function<bool()>& stood_still) {
  Readings read = run_routines(source, static_cast<u32>(thread.pid), thread, memory);
  if (read.empty()) return;
  const auto miss = stood_still() ? std::nullopt : std::optional(ProbeMiss::TooLate);
  for (auto& [state, words] : read) keep(*state, thread, {time_ns}, std::move(words), miss);
}

void SampleProbes::read_child_now(const ProbeSource& source, u32 parent, const ProbedThread& thread, u64 time_ns,
                                  const TargetMemory& memory, const std::function<bool()>& stood_still) {
  Readings read = run_routines(source, parent, thread, memory);
  if (read.empty() || !stood_still()) return;
  const std::lock_guard lock(early_mutex_);
  for (auto& [state, words] : read) {
    if (early_.size() < kMostEarlyReadings) early_.push_back({&state->probe, thread, time_ns, std::move(words)});
  }
  has_early_ = true;
}

void SampleProbes::deliver_early() {
  if (!has_early_) return;
  const std::lock_guard lock(early_mutex_);
  for (Early& early : early_) {
    if (!is_watched(*early.probe, static_cast<u32>(early.thread.pid))) continue;
    deliver(*std::exchange(early.probe, nullptr), early.thread, {early.time_ns}, std::move(early.words));
  }
  std::erase_if(early_, [](const Early& early) { return early.probe == nullptr; });
  has_early_ = !early_.empty();
}

void SampleProbes::keep(State& state, const ProbedThread& thread, CaptureTime time, std::vector<u64> words,
                        std::optional<ProbeMiss> miss) {
  if (kept_bytes_ > 2 * kMostCaptureBytes) return;
  if (kept_bytes_ > kMostCaptureBytes) miss = ProbeMiss::Overflow;
  KeptCapture capture{.miss = miss, .is_early = time.is_early, .pc = thread.pc};
  if (!miss) {
    const std::lock_guard lock(state.listener_mutex);
    if (state.listener) state.listener(thread, words);
    capture.words = std::move(words);
  }
  const size_t bytes = capture.bytes();
  const std::lock_guard lock(state.captures_mutex);
  if (!state.closed && state.captures.try_emplace({thread.tid, time.ns}, std::move(capture)).second)
    kept_bytes_ += bytes;
}

void SampleProbes::end_process(u32 pid) {
  for (const auto& state : states_of(pid)) state->turn_off();
}

void SampleProbes::forget(u64 before_ns) {
  {
    const std::lock_guard lock(early_mutex_);
    std::erase_if(early_, [&](const Early& early) { return early.time_ns < before_ns; });
  }
  const std::shared_lock lock(mutex_);
  for (const auto& [pid, state] : states_) {
    const std::lock_guard captures_lock(state->captures_mutex);
    std::erase_if(state->captures, [&](const auto& entry) {
      const bool is_old = entry.first.second + kLongestCaptureLeadNs < before_ns;
      if (is_old) kept_bytes_ -= entry.second.bytes();
      return is_old;
    });
  }
}

}  // namespace prof
