#include "timing/call_stage.h"

#include <absl/container/flat_hash_set.h>

#include "process/timed_span.h"
#include "records/timed_call.h"

namespace prof {

class CallStages::Stage : public PassingStage {
 public:
  Stage(const CallStages& shared, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), shared_(shared) {}

  Status consume(Bytes records) override {
    out_.clear();
    threads_.clear();
    noted_.clear();
    for (const Record record : Records(records)) {
      if (record.type() != PERF_RECORD_SAMPLE || !take_sample(record)) Encoder(out_).bytes(record.bytes());
    }
    return next->consume(out_);
  }

 private:
  // True when the record has been replaced or dropped.
  bool take_sample(Record record) {
    const std::optional<size_t> event = shared_.events_.find(record);
    if (!event) return false;
    const Attr& attr = shared_.events_[*event].attr;
    Sample sample;
    if (attr.type == PERF_TYPE_TRACEPOINT || !parse_sample(attr, record, sample)) return false;
    if (!is_bpf_output(attr)) return is_in_fast_call(sample);
    const std::optional<TimedCall> call = timed_call_of(sample);
    if (!call) return false;
    sample.period = call->duration_ns;
    put_span_first(*call, sample);
    encode_sample(attr, sample, out_);
    return true;
  }

  bool is_in_fast_call(const Sample& sample) {
    if (shared_.busy_ == nullptr) return false;
    const auto [thread, is_new] = threads_.try_emplace(sample.tid);
    if (is_new) thread->second = shared_.busy_->find(sample.tid);
    return thread->second && !thread->second->may_have_been_slow_at(sample.time_ns);
  }

  // A function's sample is taken at one of its returns, at one in the code that it jumped to, or in its caller. That of
  // a system call is taken in the kernel, whose frames by then are only those of the tracepoint.
  void put_span_first(const TimedCall& call, Sample& sample) {
    size_t at = 0;
    while (at < sample.chain.size() && sample.chain[at] != PERF_CONTEXT_USER) ++at;
    const bool has_user_frames = at + 1 < sample.chain.size() && !is_context_marker(sample.chain[at + 1]);
    if (has_user_frames) sample.ip = sample.chain[at + 1];
    at = has_user_frames ? at + 2 : sample.chain.size();
    const SourceFunction* span = call.span < shared_.spans_.size() ? shared_.spans_[call.span].get() : nullptr;
    u64 leaf = call.entry;
    size_t callers = 0;
    if (span != nullptr) {
      // Other tools see the sampled address, and prof sees the word that hides it.
      leaf = SourceAddress{kTimedSpans, span->number, 0, 1}.word();
      chain_.assign({PERF_CONTEXT_USER, sample.ip, leaf});
      if (has_user_frames) chain_.insert(chain_.end(), {PERF_CONTEXT_USER, sample.ip});
      callers = has_user_frames;
    } else {
      chain_.assign({PERF_CONTEXT_USER, leaf});
      callers = (call.flags & TimedCall::kSampledInCaller) != 0;
      if (callers != 0) chain_.push_back(sample.ip);
      sample.ip = leaf;
    }
    for (; at < sample.chain.size(); ++at) chain_.push_back(settle_caller(sample.chain[at], sample, callers));
    sample.chain = Words(chain_);
    sample.misc = static_cast<u16>((sample.misc & ~PERF_RECORD_MISC_CPUMODE_MASK) | PERF_RECORD_MISC_USER);
    note_place(leaf, sample);
    if ((call.flags & TimedCall::kSampledInCaller) != 0) note_place(chain_[2] - 1, sample);
  }

  // No word may hide what was timed, which may be a function of an interpreter. `callers` counts the frames that are
  // shown after that.
  u64 settle_caller(u64 word, const Sample& sample, size_t& callers) {
    if (!SourceAddress::is_one(word)) {
      callers += is_context_marker(word) ? 0U : 1U;
      return word;
    }
    SourceAddress source = SourceAddress::from_word(word);
    source.hidden = static_cast<u32>(std::min<size_t>(source.hidden, callers));
    callers = callers - source.hidden + (source.function != 0 ? 1 : 0);
    if (source.language == Language::Gap) {
      source.line = static_cast<u32>(kSampledByProgram);
      note_place(source.word(), sample);
    }
    return source.word();
  }

  void note_place(u64 address, const Sample& sample) {
    if (!noted_.emplace(sample.pid, address).second) return;
    const Tracker::View model(shared_.tracker_);
    const Place place = model->at(sample.pid, sample.tid, sample.time_ns).user_place(address);
    if (place.image != ImageTable::kUnmapped) shared_.tracker_.note_places(model, {&place, 1}, sample.time_ns);
  }

  const CallStages& shared_;
  std::vector<u64> chain_;
  Buffer out_;
  // Both are of one batch, which is older than whatever is read for it.
  absl::flat_hash_map<u32, std::optional<BusyThreads::Thread>> threads_;
  absl::flat_hash_set<std::pair<u32, u64>> noted_;
};

CallStages::CallStages(const Metadata& metadata, Tracker& tracker, std::span<const SpanName> spans,
                       const BusyThreads* busy)
    : events_(metadata.events), tracker_(tracker), busy_(busy) {
  for (const SpanName& span : spans) {
    spans_.push_back(span.kind == SpanKind::Function ? nullptr
                                                     : tracker.source_functions().add(kTimedSpans, span.name, {}, 0));
  }
}

std::unique_ptr<RecordConsumer> CallStages::make_stage(std::unique_ptr<RecordConsumer> next) {
  return std::make_unique<Stage>(*this, std::move(next));
}

}  // namespace prof
