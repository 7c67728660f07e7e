#include "pipeline/former_ids.h"

namespace prof {
namespace {

// Changes words of the records in a buffer, which it is shown through views of that buffer.
class IdRestorer {
 public:
  IdRestorer(const FormerCounters& former, const EventTable& opened, Buffer& records)
      : former_(former), opened_(opened), records_(records) {}

  // Every event of a recording has PERF_SAMPLE_IDENTIFIER and sample_id_all, and no other id among its fields.
  void restore(Record record) {
    const Bytes body = record.body();
    if (body.size() < sizeof(u64)) return;
    if (record.type() == PERF_RECORD_SAMPLE) {
      if (restore_id(body, 0) != nullptr) restore_counts(record);
      return;
    }
    restore_id(body, body.size() / sizeof(u64) - 1);
    if (record.type() == PERF_RECORD_LOST) restore_id(body, 0);
    if (record.type() == PERF_RECORD_THROTTLE || record.type() == PERF_RECORD_UNTHROTTLE) {
      restore_id(body, 1);
      restore_id(body, 2);
    }
  }

 private:
  const FormerCounter* restore_id(Bytes words, size_t index) {
    const auto found = former_.find(Words(words)[index]);
    if (found == former_.end()) return nullptr;
    set(words, index, found->second.id);
    return &found->second;
  }

  // Readers take the difference from the last count with the same id, so the counts must go on from there.
  void restore_counts(Record record) {
    const std::optional<size_t> event = opened_.find(record);
    if (!event) return;
    const Attr& attr = opened_[*event].attr;
    Sample sample;
    if (!(attr.sample_type & PERF_SAMPLE_READ) || !parse_sample(attr, record, sample)) return;
    // The number of members, perhaps the times enabled and running, then each one's value, id and perhaps loss.
    const size_t first = (attr.read_format & PERF_FORMAT_TOTAL_TIME_ENABLED) != 0 ? 3 : 1;
    const bool with_loss = (attr.read_format & kFormatLost) != 0;
    const Words words(sample.counts);
    for (size_t at = first; at + 1 < words.size(); at += with_loss ? 3 : 2) {
      const FormerCounter* former = restore_id(sample.counts, at + 1);
      if (former == nullptr) continue;
      set(sample.counts, at, words[at] + former->carried.value);
      if (with_loss) set(sample.counts, at + 2, words[at + 2] + former->carried.lost);
    }
  }

  void set(Bytes words, size_t index, u64 value) {
    std::memcpy(records_.data() + (words.data() - records_.data()) + index * sizeof value, &value, sizeof value);
  }

  const FormerCounters& former_;
  const EventTable& opened_;
  Buffer& records_;
};

class FormerIdsStage : public PassingStage {
 public:
  FormerIdsStage(const EventSet& events, const EventTable& opened, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), events_(events), opened_(opened) {}

  Status consume(Bytes records) override {
    const std::shared_ptr<const FormerCounters> former = events_.former_counters();
    if (!former) return next->consume(records);
    restored_.assign(records.begin(), records.end());
    IdRestorer restorer(*former, opened_, restored_);
    for (const Record record : Records(restored_)) restorer.restore(record);
    return next->consume(restored_);
  }

 private:
  const EventSet& events_;
  const EventTable& opened_;
  Buffer restored_;
};

}  // namespace

std::unique_ptr<RecordConsumer> make_former_ids_stage(const EventSet& events, const EventTable& opened,
                                                      std::unique_ptr<RecordConsumer> next) {
  return std::make_unique<FormerIdsStage>(events, opened, std::move(next));
}

}  // namespace prof
