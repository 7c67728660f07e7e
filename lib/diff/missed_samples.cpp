#include "diff/missed_samples.h"

#include <map>

#include "records/sideband.h"
#include "samples/sampling_interval.h"

namespace prof {
namespace {

// A pause ends at the next tick, or else when the task next runs. The slowest kernels tick 100 times a second.
constexpr u64 kLongestPauseNs = 10'000'000;
constexpr double kShortestTickNs = 1e6;

class PauseCounter {
 public:
  explicit PauseCounter(const EventTable& events) : events_(events) {}

  void add(Record record) {
    if (record.type() != PERF_RECORD_THROTTLE && record.type() != PERF_RECORD_UNTHROTTLE) return;
    const std::optional<Sideband> parsed = parse_sideband(record);
    if (!parsed) return;
    const auto& mark = std::get<ThrottleRecord>(*parsed);
    if (mark.throttled) {
      const std::optional<size_t> event = events_.size() == 1 ? 0 : events_.find_id(mark.id);
      const u64 interval_ns = event ? sampling_interval_ns(events_[*event].attr) : 0;
      unmeasured_ |= interval_ns == 0;
      if (interval_ns == 0) return;
      const double rate = 1 / static_cast<double>(interval_ns);
      open_[mark.stream_id] = {mark.time_ns, rate};
      untimed_rate_ += rate;
    } else if (const auto pause = open_.extract(mark.stream_id)) {
      const u64 length_ns = mark.time_ns - pause.mapped().start_ns;
      if (length_ns > kLongestPauseNs) return;
      untimed_rate_ -= pause.mapped().rate;
      timed_rate_ += pause.mapped().rate;
      timed_samples_ += pause.mapped().rate * static_cast<double>(length_ns);
    }
  }

  // A pause that has no end, or in which the task must have slept, is taken to be as long as the others.
  double samples() const {
    return timed_samples_ + untimed_rate_ * (timed_rate_ > 0 ? timed_samples_ / timed_rate_ : kShortestTickNs);
  }
  bool unmeasured() const { return unmeasured_; }

 private:
  struct Pause {
    u64 start_ns = 0;
    double rate = 0;  // samples in a nanosecond
  };

  const EventTable& events_;
  std::map<u64, Pause> open_;  // by stream, which is one counter
  double timed_samples_ = 0;
  double timed_rate_ = 0;  // these two are sums over pauses
  double untimed_rate_ = 0;
  bool unmeasured_ = false;
};

}  // namespace

Result<MissedSamples> find_missed_samples(const Recording& recording) {
  const Survey& survey = recording.survey();
  MissedSamples missed{.kept = survey.samples, .lost = static_cast<double>(survey.lost.samples)};
  if (survey.lost.maybe_of_others && 100 * (1 - missed.kept_share()) > kTolerableLossPercent)
    missed = {.kept = survey.samples, .unmeasured = true};
  if (survey.lost.throttles == 0) return missed;
  PauseCounter pauses(recording.events());
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) pauses.add(record);
    return true;
  }));
  missed.paused = pauses.samples();
  missed.unmeasured |= pauses.unmeasured();
  return missed;
}

}  // namespace prof
