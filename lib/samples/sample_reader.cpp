#include "samples/sample_reader.h"

#include "process/replay.h"

namespace prof {
namespace {

constexpr size_t kTaskSlots = 1024;

}  // namespace

SampleReader::SampleReader(const ReadingContext& context)
    : events_(context.recording().events()),
      model_(context.model()),
      deferred_(context.deferred_chains()),
      group_counts_(events_, context.counter_history()),
      tasks_(kTaskSlots) {
  for (const RecordedEvent& event : events_.all())
    ibs_sources_.push_back(ibs_source(context.recording().metadata(), event.attr));
  const auto has_copies = [](const RecordedEvent& event) { return event.attr.sample_type & PERF_SAMPLE_STACK_USER; };
  if (context.unwind_tables() != nullptr && std::any_of(events_.all().begin(), events_.all().end(), has_copies)) {
    unwinder_.emplace(*context.unwind_tables());
  }
}

bool SampleReader::needs_order(const EventTable& events) {
  return std::any_of(events.all().begin(), events.all().end(),
                     [](const RecordedEvent& event) { return carries_counts(event.attr); });
}

bool SampleReader::read(Record record, u64 position) {
  const std::optional<size_t> event = events_.find(record);
  if (!event) return false;
  if (std::exchange(event_, *event) != *event) sample_ = {};
  sample_.chain = {};
  known_end_.reset();
  if (!parse_sample(attr(), record, sample_)) return false;
  lacks_address_ = lacks_ibs_address(ibs_sources_[event_], sample_);
  if (lacks_address_) {
    sample_.ip = 0;
    sample_.misc &= ~PERF_RECORD_MISC_CPUMODE_MASK;
    sample_.chain = {};
  }
  when_ = moment_of(events_, sample_.time_ns, position);
  own_gain_ = {static_cast<u32>(event_), sample_.period};
  gains_ = carries_counts(attr()) ? group_counts_.gains(attr(), sample_) : std::span(&own_gain_, 1);
  return true;
}

SampleReader::Task& SampleReader::task() {
  Task& task = tasks_[sample_.tid % kTaskSlots];
  if (task.tid != sample_.tid || task.pid != sample_.pid || !task.state.validity.contains(when_)) {
    task = {sample_.pid, sample_.tid, model_.at(sample_.pid, sample_.tid, when_)};
  }
  return task;
}

void SampleReader::join_deferred_chain() {
  const Words own = sample_.chain;
  const std::span<const u64> user = deferred_.find(sample_.tid, own[own.size() - 1]);
  // The cookie goes in any case, or no two such chains would be equal.
  joined_.resize(own.size() - 1);
  std::memcpy(joined_.data(), own.bytes().data(), joined_.size() * sizeof(u64));
  if (!user.empty()) {
    joined_.back() = PERF_CONTEXT_USER;
    joined_.insert(joined_.end(), user.begin(), user.end());
    known_end_ = StackEnd::Unchecked;  // the attr's limit on depth is not this walk's
  }
  sample_.chain = Words(joined_);
}

void SampleReader::complete_chain() {
  if (lacks_address_) return;
  const size_t size = sample_.chain.size();
  if (size >= 2 && sample_.chain[size - 2] == kContextUserDeferred) join_deferred_chain();
  if ((attr().sample_type & PERF_SAMPLE_STACK_USER) && unwinder_) {
    known_end_ = unwinder_->unwind(attr(), sample_, task().state, chain_).end;
    sample_.chain = Words(chain_);
  } else if (has_lbr_call_stacks(attr()) && chain_from_lbr(sample_, chain_)) {
    sample_.chain = Words(chain_);
  }
}

// XXH3 is much slower on a long input that has a seed, so the chain and the rest are hashed apart.
Hash128 SampleReader::key_of_chain() {
  const TaskState& state = task().state;
  const std::array<u64, 2> rest = {sample_.ip, u64{state.user->version} << 32 | state.kernel->version};
  const Hash128 of_rest = hash128(bytes_of(rest), u64{sample_.cpu_mode()} << 32 | (event_ + 1));
  const Hash128 of_chain = hash128(sample_.chain.bytes());
  return {of_rest.low ^ of_chain.low, of_rest.high ^ of_chain.high};
}

StackEnd SampleReader::frames(std::vector<ChainFrame>& frames) const {
  const StackEnd end = read_chain(attr(), sample_, frames);
  return known_end_.value_or(end);
}

}  // namespace prof
