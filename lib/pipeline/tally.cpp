#include "pipeline/tally.h"

#include "base/notice.h"
#include "base/units.h"
#include "events/running_time.h"
#include "records/sideband.h"

namespace prof {
namespace {

constexpr u64 kFewestMissingToTell = 20;

class TallyStage : public PassingStage {
 public:
  TallyStage(Tally& tally, RingFamily family, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), tally_(tally), family_(family) {}

  Status consume(Bytes records) override {
    tally_.add(records, family_);
    return next->consume(records);
  }

 private:
  Tally& tally_;
  RingFamily family_;
};

u64 count_in_lost_record(Record record) {
  const std::optional<Sideband> parsed = record.type() == PERF_RECORD_LOST ? parse_sideband(record) : std::nullopt;
  return parsed ? std::get<LostRecord>(*parsed).count : 0;
}

// Each new task starts a whole period from its first sample, so one that lives less than that is never seen. The
// kernel's count of a clock event shows when that has hidden much of the time.
std::optional<Notice> explain_short_tasks(const EventSet& events, const Totals& totals) {
  const OpenEvent& first = events.events().front();
  const Attr& attr = first.spec.attr;
  // The count covers user and kernel time, whichever is sampled.
  if (!is_clock(attr) || attr.exclude_kernel || attr.exclude_user || !attr.inherit || totals.lost.throttles != 0)
    return {};
  if (first.spec.gate) return {};
  u64 counted_ns = 0;
  for (const OpenEvent& event : events.events()) {
    if (event.spec.tracking) continue;
    if (&event != &first && event.spec.twin_of != 0U) return {};
    for (const Counter& counter : event.counters)
      counted_ns += events.read(event, counter).value_or(CounterValue()).value;
  }
  const u64 expected = counted_ns / std::max<u64>(attr.freq ? kNsPerSecond / attr.sample_freq : attr.sample_period, 1);
  const u64 missing = expected - std::min(expected, totals.samples + totals.lost.samples);
  if (missing < kFewestMissingToTell || missing < expected / 4) return {};
  return make_notice(NoticeKind::ShortTasksUnsampled, {100 * missing / expected});
}

}  // namespace

Losses losses_in(Record record, RingFamily family) {
  if (record.type() == PERF_RECORD_LOST_SAMPLES) return {.samples = Cursor(record.body()).u64()};
  Losses lost{.throttles = record.type() == PERF_RECORD_THROTTLE};
  (family == kSideBandRings ? lost.side_band : lost.samples) = count_in_lost_record(record);
  return lost;
}

void add_losses(Losses& sum, const Losses& more) {
  sum.samples += more.samples;
  sum.side_band += more.side_band;
  sum.throttles += more.throttles;
}

std::vector<Notice> explain_unsampled_time(const EventSet& events, const Totals& totals) {
  std::vector<Notice> notices = explain_counter_shortage(events);
  if (std::optional<Notice> notice = explain_short_tasks(events, totals)) notices.push_back(std::move(*notice));
  return notices;
}

std::unique_ptr<RecordConsumer> Tally::make_stage(RingFamily family, std::unique_ptr<RecordConsumer> next) {
  return std::make_unique<TallyStage>(*this, family, std::move(next));
}

void Tally::add(Bytes records, RingFamily family) {
  Totals found;
  u64 ring_loss = 0;
  for (const Record record : Records(records)) {
    if (record.type() == PERF_RECORD_SAMPLE) {
      ++found.samples;
      // Every event of a recording has the same fields up to the time.
      widen(found.sample_times, parse_sample_id(events_[0].attr, record).time_ns);
    } else {
      found.tasks_started += record.type() == PERF_RECORD_FORK;
      add_losses(found.lost, losses_in(record, family));
      ring_loss += count_in_lost_record(record);
    }
  }
  const std::lock_guard lock(mutex_);
  totals_.samples += found.samples;
  totals_.tasks_started += found.tasks_started;
  add_losses(totals_.lost, found.lost);
  reported_by_rings_[family] += ring_loss;
  if (found.sample_times) {
    widen(totals_.sample_times, found.sample_times->first_ns);
    widen(totals_.sample_times, found.sample_times->last_ns);
  }
}

Totals Tally::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

Buffer Tally::close(EventSet& events) {
  const std::lock_guard lock(mutex_);
  Buffer records;
  if (events_[0].attr.read_format & kFormatLost) {
    close_with_totals(events, records);
  } else {
    close_by_provoking(events, records);
  }
  return records;
}

// As perf does: each event's whole loss, in a record without a time.
void Tally::close_with_totals(const EventSet& events, Buffer& out) {
  std::array<u64, 2> totals{};
  for (const OpenEvent& event : events.events()) {
    u64 lost = 0;
    for (const Counter& counter : event.counters) lost += events.read(event, counter).value_or(CounterValue()).lost;
    if (lost == 0 || event.spec.ring.value_or(totals.size()) >= totals.size()) continue;
    encode_sideband(event.spec.attr, LostSamplesRecord{lost},
                    {.pid = 0, .tid = 0, .id = event.counters[0].id, .cpu = 0}, out);
    totals[*event.spec.ring] += lost;
  }
  for (size_t family = 0; family < totals.size(); ++family) {
    lost_in(family) += totals[family] - std::min(totals[family], reported_by_rings_[family]);
  }
  totals_.lost.maybe_by_timer = reported_by_rings_[kSampleRings] == 0 && samples_only_timers(events_);
}

void Tally::close_by_provoking(EventSet& events, Buffer& out) {
  for (OpenRing& ring : events.rings()) {
    const auto writes_here = [&](const OpenEvent& event) {
      return event.spec.ring == ring.family && !event.counters.empty();
    };
    const auto event = std::find_if(events.events().begin(), events.events().end(), writes_here);
    if (ring.family > kSideBandRings || event == events.events().end() || !events.provoke_lost_record(ring)) continue;
    Buffer provoked;
    provoked.reserve(kLargestRecord);
    ring.ring.drain_into(provoked);
    u64 lost = 0;
    for (const Record record : Records(provoked)) lost += count_in_lost_record(record);
    if (lost == 0) continue;
    const Attr& attr = event->spec.attr;
    // Where switches are recorded, readers take the loss to last until this time.
    const u64 time_ns = attr.context_switch && attr.use_clockid
                            ? clock_ns(attr.clockid)
                            : totals_.sample_times.value_or(TimeRange{0, 0}).last_ns;
    const SampleId id{0, 0, time_ns, event->counters[0].id, 0, static_cast<u32>(cpu_of(ring.scope).value_or(0))};
    encode_sideband(event->spec.attr, LostRecord{id.id, lost}, id, out);
    lost_in(ring.family) += lost;
  }
}

}  // namespace prof
