#include "pipeline/hit_budget.h"

#include "base/units.h"
#include "records/sideband.h"

namespace prof {
namespace {

// A sample costs the target about 4 us, so these are 2% of a CPU, and 40 ms at once.
constexpr double kHitsPerSecond = 5'000;
constexpr double kHitsAtOnce = 10'000;

}  // namespace

// Asked for the period of a software event that has a fixed one, the kernel samples every hit (perf_swevent_event). So
// the events are opened without that field.
class HitBudget::Stage : public PassingStage {
 public:
  Stage(HitBudget& budget, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), budget_(budget) {}

  Status consume(Bytes records) override {
    out_.clear();
    hits_.assign(budget_.accounts_.size(), 0);
    for (const Record record : Records(records)) {
      if (record.type() != PERF_RECORD_SAMPLE || !add_period(record)) Encoder(out_).bytes(record.bytes());
      // The ring could not take them one by one.
      if (record.type() == PERF_RECORD_LOST) hits_.assign(hits_.size(), static_cast<u64>(kHitsAtOnce));
    }
    for (size_t index = 0; index < hits_.size(); ++index) budget_.spend(budget_.accounts_[index], hits_[index]);
    return next->consume(out_);
  }

 private:
  bool add_period(Record record) {
    const u64 id = Cursor(record.body()).u64();
    for (size_t index = 0; index < hits_.size(); ++index) {
      const Account& account = budget_.accounts_[index];
      if (!account.ids.contains(id)) continue;
      Attr opened = account.stored;
      opened.sample_type &= ~u64{PERF_SAMPLE_PERIOD};
      Sample sample;
      if (!parse_sample(opened, record, sample)) return false;
      sample.period = account.sparse_ids.contains(id) ? kSparsePeriod : 1;
      hits_[index] += sample.period;
      if (encoded_size(account.stored, sample) > kLargestRecord && !sample.user_stack.empty()) {
        sample.user_stack = sample.user_stack.first(sample.user_stack.size() - sizeof(u64));
        sample.user_stack_room = 0;
      }
      encode_sample(account.stored, sample, out_);
      return true;
    }
    return false;
  }

  HitBudget& budget_;
  std::vector<u64> hits_;  // by account
  Buffer out_;
};

HitBudget::HitBudget(EventSet& events, const std::vector<RecordedEvent>& stored)
    : events_(events), refilled_ns_(monotonic_ns()) {
  for (const OpenEvent& twin : events.events()) {
    if (!is_sparse_twin(twin.spec)) continue;
    const size_t event = twin.spec.twin_of.value_or(0);
    Account account{event, stored[event].attr, {stored[event].ids.begin(), stored[event].ids.end()}, {}, kHitsAtOnce};
    for (const Counter& counter : twin.counters) account.sparse_ids.insert(counter.id);
    accounts_.push_back(std::move(account));
  }
}

std::unique_ptr<RecordConsumer> HitBudget::make_stage(std::unique_ptr<RecordConsumer> next) {
  if (accounts_.empty()) return next;
  return std::make_unique<Stage>(*this, std::move(next));
}

void HitBudget::spend(Account& account, u64 hits) {
  const std::lock_guard lock(mutex_);
  account.credit = std::max(account.credit - static_cast<double>(hits), 0.0);
  if (account.credit == 0) choose(account, true);
}

void HitBudget::refill() {
  const std::lock_guard lock(mutex_);
  const u64 now_ns = monotonic_ns();
  const double seconds = static_cast<double>(now_ns - std::exchange(refilled_ns_, now_ns)) / kNsPerSecond;
  for (Account& account : accounts_) {
    account.credit = std::min(account.credit + seconds * kHitsPerSecond, kHitsAtOnce);
    // A task that is forking during a handover can inherit the old state, so it is made again.
    if (account.confirmations_due > 0) {
      --account.confirmations_due;
      events_.use_twins(account.sparse, account.event);
    }
    if (account.credit == kHitsAtOnce) choose(account, false);
  }
}

void HitBudget::choose(Account& account, bool sparse) {
  if (std::exchange(account.sparse, sparse) == sparse) return;
  account.confirmations_due = 2;
  events_.use_twins(sparse, account.event);
}

}  // namespace prof
