#include "agent/sieve.h"

#include <absl/container/flat_hash_map.h>

#include "base/units.h"
#include "records/sideband.h"

namespace prof {
namespace {

constexpr u64 kMostPiecesOfLoss = 4096;
constexpr u64 kPiecesOfLossInInterval = 16;

// Only their extents are kept.
std::vector<Symbol> find_kernel_functions(const Kallsyms& kernel, std::initializer_list<std::string_view> names) {
  std::vector<Symbol> found;
  for (const std::string_view name : names) {
    const std::optional<u64> address = kernel.address_of(name);
    if (const auto match = address ? kernel.find(*address) : std::nullopt)
      found.push_back({{}, match->symbol.start, match->symbol.size});
  }
  return found;
}

bool passes_through(const Sample& sample, std::span<const Symbol> functions) {
  for (size_t index = 0; index < sample.chain.size(); ++index) {
    for (const Symbol& function : functions) {
      if (sample.chain[index] - function.start < function.size) return true;
    }
  }
  return false;
}

class SieveStage : public RecordConsumer {
 public:
  SieveStage(const Sieve& sieve, Backlog& backlog, bool side_band, std::unique_ptr<RecordConsumer> next)
      : sieve_(sieve), backlog_(backlog), side_band_(side_band), next_(std::move(next)) {}

  Status consume(Bytes records) override {
    out_.clear();
    for (const Record record : Records(records)) {
      if (record.type() == PERF_RECORD_LOST && !side_band_) {
        add_loss(record);
      } else if (record.type() == PERF_RECORD_SAMPLE) {
        add_sample(record);
      } else if (record.type() == PERF_RECORD_LOST || !side_band_) {
        Encoder(out_).bytes(record.bytes());
      }
    }
    if (!out_.empty()) backlog_.add(out_);
    return next_ ? next_->consume(records) : Status();
  }

  Status flush() override { return next_ ? next_->flush() : Status(); }

 private:
  void add_sample(Record record) {
    const std::optional<size_t> event = sieve_.events.find(record);
    Sample sample;
    if (!event || !parse_sample(sieve_.events[*event].attr, record, sample)) return;
    latest_ns_[sample.cpu] = sample.time_ns;
    if (sieve_.idle.is_idle(sample)) return;
    const Attr& attr = sieve_.events[*event].attr;
    const Thinning& thinning = sieve_.thinning;
    if (!thinning.applies_to(attr)) return Encoder(out_).bytes(record.bytes());
    u64& credit = credits_[{*event, sample.cpu}];
    credit += thinning.kept;
    if (credit < thinning.taken) return;
    credit -= thinning.taken;
    sample.period = sample.period * thinning.taken / thinning.kept;
    encode_sample(attr, sample, out_);
  }

  // The kernel tells of a loss when it is over. It began after the ring's last sample, perhaps intervals ago.
  void add_loss(Record record) {
    const std::optional<Sideband> parsed = parse_sideband(record);
    if (!parsed) return;
    const RecordedEvent& event = sieve_.events[sieve_.events.find(record).value_or(0)];
    const Thinning thinning = sieve_.thinning.applies_to(event.attr) ? sieve_.thinning : Thinning();
    u64 left = thinning.kept_of(std::get<LostRecord>(*parsed).count);
    const SampleId id = sieve_.events.sample_id(record);
    const u64 span_ns = id.time_ns - std::min(id.time_ns, latest_ns_.try_emplace(id.cpu, id.time_ns).first->second);
    const u64 pieces = std::min(span_ns / (sieve_.every_ns / kPiecesOfLossInInterval) + 1, kMostPiecesOfLoss);
    for (u64 piece = pieces; piece > 0; --piece) {
      encode_loss(event, left / piece, id.time_ns - span_ns / pieces * (piece - 1), out_);
      left -= left / piece;
    }
  }

  const Sieve& sieve_;
  Backlog& backlog_;
  const bool side_band_;
  const std::unique_ptr<RecordConsumer> next_;
  absl::flat_hash_map<u32, u64> latest_ns_;                   // by CPU
  absl::flat_hash_map<std::pair<size_t, u32>, u64> credits_;  // by event and CPU
  Buffer out_;
};

}  // namespace

IdleTest::IdleTest(const Kallsyms& kernel, bool has_outsiders)
    : idling_(find_kernel_functions(kernel, {"do_idle", "cpu_startup_entry"})),
      serving_interrupts_(find_kernel_functions(kernel, {"handle_softirqs", "__do_softirq", "handle_irq_event"})),
      has_outsiders_(has_outsiders) {}

bool IdleTest::is_idle(const Sample& sample) const {
  return sample.tid == 0 && sample.cpu_mode() == PERF_RECORD_MISC_KERNEL &&
         !passes_through(sample, serving_interrupts_) && (!has_outsiders_ || passes_through(sample, idling_));
}

std::unique_ptr<RecordConsumer> make_sieve_stage(const Sieve& sieve, Backlog& backlog, bool side_band,
                                                 std::unique_ptr<RecordConsumer> next) {
  return std::make_unique<SieveStage>(sieve, backlog, side_band, std::move(next));
}

}  // namespace prof
