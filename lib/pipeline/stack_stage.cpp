#include "pipeline/stack_stage.h"

#include "perfdata/wait_records.h"
#include "pipeline/copy_trimmer.h"
#include "pipeline/stack_gaps.h"
#include "process/frame_cache.h"
#include "session/wall_plan.h"

namespace prof {

class StackStages::Stage : public PassingStage {
 public:
  Stage(const StackStages& shared, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), shared_(shared), gaps_(shared.tracker_.roots()) {
    if (UnwindTables* tables = shared.tracker_.unwind_tables()) unwinder_.emplace(*tables);
  }

  Status consume(Bytes records) override {
    out_.clear();
    evidence_ = {};
    {
      const Tracker::View model(shared_.tracker_);
      unchanged_ = records.first(0);
      for (const Record record : Records(records)) {
        if (record.type() != PERF_RECORD_SAMPLE || !take_sample(record, model)) {
          unchanged_ = {unchanged_.data(), unchanged_.size() + record.size()};
        }
      }
      publish_places(model);
    }
    shared_.copy_size_.learn(evidence_);
    if (out_.empty()) return next->consume(records);
    Encoder(out_).bytes(unchanged_);
    return next->consume(out_);
  }

 private:
  // True when the record has been replaced, in `out_`.
  bool take_sample(Record record, const Tracker::View& model) {
    const std::optional<size_t> event = shared_.opened_.find(record);
    if (event && std::exchange(sample_event_, *event) != *event) sample_ = {};
    if (!event || !parse_sample(shared_.opened_[*event].attr, record, sample_)) return false;
    const Attr& attr = shared_.opened_[*event].attr;
    const TaskState task = model->at(sample_.pid, sample_.tid, sample_.time_ns);

    const bool has_copy = (attr.sample_type & PERF_SAMPLE_STACK_USER) && unwinder_;
    model.runtimes().find(sample_.pid, sample_.time_ns, runtimes_);
    const bool has_runtime_frames = !has_copy && !runtimes_.empty() && takes_user_frames(attr);
    const bool may_wait_for_futex = notes_futexes(attr);
    const bool is_replaced = has_copy || has_runtime_frames || may_wait_for_futex;
    if (may_wait_for_futex) sample_.address = futex_of_switch(attr, sample_);
    if (is_replaced) {
      Encoder(out_).bytes(unchanged_);
      unchanged_ = record.bytes().last(0);
    }
    if (has_copy) {
      restore_trimmed(record, sample_);
      if (shared_.options_.keep_copies) store_copy(attr);
      unwind(attr, task);
    } else if (has_runtime_frames) {
      unwinder_->add_to_kernel_walk(sample_, runtimes_, chain_);
      sample_.chain = Words(chain_);
    }
    if (is_replaced && !(has_copy && shared_.options_.keep_copies)) store_unwound(shared_.stored_attrs_[*event]);
    note_places(attr, task);
    if (may_wait_for_futex && sample_.address != 0)
      shared_.tracker_.locks().note(sample_.address, frames_, task, model->images());
    return is_replaced;
  }

  // Without the room that the kernel did not fill, which holds whatever was in the ring before.
  void store_copy(const Attr& attr) {
    Sample trimmed = sample_;
    trimmed.user_stack_room = 0;
    encode_sample(attr, trimmed, out_);
  }

  void unwind(const Attr& attr, const TaskState& task) {
    const Unwound unwound = unwinder_->unwind(attr, sample_, task, chain_, runtimes_);
    sample_.chain = Words(chain_);
    if (sample_.user_stack.empty()) return;
    if (unwound.gap.size != 0) gaps_.bridge(sample_, unwound.gap);
    if (unwound.end == StackEnd::CopyTooShort || unwound.gap.size > kSmallStackCopy ||
        unwound.bytes_needed > kSmallStackCopy) {
      evidence_.large_needed = true;
    } else if (sample_.user_stack_room > kSmallStackCopy) {
      ++evidence_.small_sufficed;
    }
  }

  void store_unwound(const Attr& attr) {
    // Only beside a very large payload can the chain outgrow the record.
    if (const size_t size = encoded_size(attr, sample_); size > kLargestRecord) {
      const auto markers = static_cast<size_t>(StackEnd::TooDeep);
      const size_t room = chain_.size() - std::min(chain_.size(), (size - kLargestRecord) / sizeof(u64));
      chain_.resize(room - std::min(room, markers));
      chain_.resize(room, PERF_CONTEXT_USER);
      sample_.chain = Words(chain_);
    }
    encode_sample(attr, sample_, out_);
  }

  void note_places(const Attr& attr, const TaskState& task) {
    read_chain(attr, sample_, frames_, RuntimesOwnFrames::Shown);
    for (const ChainFrame& frame : frames_) {
      if (frame.space == ChainFrame::Space::Kernel && !shared_.options_.note_places) continue;
      seen_.get(frame, task, [&](Place place) {
        if (place.image != ImageTable::kUnmapped) new_places_.push_back(place);
        return true;
      });
    }
  }

  void publish_places(const Tracker::View& model) {
    shared_.tracker_.note_places(model, new_places_, sample_.time_ns);
    new_places_.clear();
    if (sample_.time_ns < renew_at_ns_) return;
    if (renew_at_ns_ != 0) seen_ = {};
    renew_at_ns_ = sample_.time_ns + kPlaceRenewalNs;
  }

  const StackStages& shared_;
  std::optional<Unwinder> unwinder_;
  StackGaps gaps_;

  Sample sample_;
  size_t sample_event_ = 0;  // whose fields `sample_` holds
  std::vector<RuntimeProcess*> runtimes_;
  std::vector<u64> chain_;
  std::vector<ChainFrame> frames_;
  FrameCache<bool> seen_;
  u64 renew_at_ns_ = 0;
  std::vector<Place> new_places_;
  CopyEvidence evidence_;
  Buffer out_;
  Bytes unchanged_;  // the records since the last one that was replaced
};

StackStages::StackStages(const EventTable& opened, Tracker& tracker, CopySize& copy_size, Options options)
    : opened_(opened), tracker_(tracker), copy_size_(copy_size), options_(options) {
  for (const RecordedEvent& event : opened.all()) stored_attrs_.push_back(unwound_attr(event.attr));
}

std::unique_ptr<RecordConsumer> StackStages::make_stage(std::unique_ptr<RecordConsumer> next) {
  return std::make_unique<Stage>(*this, std::move(next));
}

}  // namespace prof
