#include "live/slice_counter.h"

#include "capture/tally.h"
#include "ibs/ibs_sample.h"
#include "process/frame_cache.h"
#include "profile/profile_tables.h"

namespace prof {
namespace {

// A slice that is still being added to.
class OpenSlice {
 public:
  void add(u32 event, const Sample& sample, std::span<const ChainFrame> frames, StackEnd end, const ProcessModel& model,
           std::string_view event_cgroup) {
    const TaskState task = model.at(sample.pid, sample.tid, sample.time_ns);
    stack_.clear();
    for (const ChainFrame& frame : frames) {
      stack_.push_back(recent_.get(frame, task, [&](Place place) {
        return tables_.location({own_image(place.image, model), place.offset});
      }));
    }
    const std::string_view cgroup = model.cgroup_path(sample.cgroup);
    const Profile::Entry entry{event, tables_.thread(sample.pid, sample.tid, task),
                               tables_.cgroup(cgroup.empty() ? event_cgroup : cgroup), sample.cpu,
                               tables_.stack(stack_, end)};
    const auto [known, added] =
        entries_.try_emplace({entry.event, entry.thread, entry.cgroup, entry.cpu, entry.stack}, counts.entries.size());
    if (added) counts.entries.push_back(entry);
    Profile::Entry& sum = counts.entries[known->second];
    sum.weight += {1, sample.period};
    sum.squared_periods += static_cast<double>(sample.period) * static_cast<double>(sample.period);
  }

  Profile counts;

 private:
  // A copy, as the tracker may have swept the image away before the slice is read.
  ImageId own_image(ImageId id, const ProcessModel& model) {
    const auto [known, added] = images_.try_emplace(id, counts.images.size());
    if (added) counts.images.push_back({model.images()[id]});
    return known->second;
  }

  ProfileTables tables_{counts};
  FrameCache<LocationId> recent_;
  absl::flat_hash_map<ImageId, ImageId> images_;
  absl::flat_hash_map<std::array<u32, 5>, size_t> entries_;
  std::vector<LocationId> stack_;
};

}  // namespace

struct SliceCounter::LaneState {
  std::mutex mutex;
  std::optional<SliceGrid> grid;
  u64 since_ns = 0;
  u64 taken = 0;
  std::map<u64, OpenSlice> slices;
};

class SliceCounter::Stage : public RecordConsumer {
 public:
  Stage(SliceCounter& counter, LaneState& lane, RingFamily family) : counter_(counter), lane_(lane), family_(family) {
    for (const RecordedEvent& event : events_.all()) ibs_sources_.push_back(ibs_source(counter.metadata_, event.attr));
  }

  Status consume(Bytes records) override {
    const std::lock_guard lock(lane_.mutex);
    if (!lane_.grid) return {};
    const Tracker::View model(counter_.tracker_);
    for (const Record record : Records(records)) {
      record.type() == PERF_RECORD_SAMPLE ? count_sample(record, *model) : count_loss(record);
    }
    return {};
  }
  Status flush() override { return {}; }

 private:
  // Null for a time that has been forgotten.
  OpenSlice* slice_at(u64 time_ns) {
    if (time_ns < lane_.since_ns) return nullptr;
    const u64 index = std::max(lane_.grid->index_at(time_ns), lane_.taken);
    auto& slices = lane_.slices;
    while (!slices.empty() && slices.begin()->first + counter_.most_waiting_ < index) {
      const u64 next = slices.begin()->first + 1;
      for (u64 known = 0; known < next && !counter_.first_whole_.compare_exchange_weak(known, next);) {
      }
      slices.erase(slices.begin());
    }
    return &slices[index];
  }

  void count_sample(Record record, const ProcessModel& model) {
    const std::optional<size_t> event = events_.find(record);
    Sample sample;
    if (!event || !parse_sample(events_[*event].attr, record, sample)) return;
    if (lacks_ibs_address(ibs_sources_[*event], sample)) {
      sample.ip = 0;
      sample.misc &= ~PERF_RECORD_MISC_CPUMODE_MASK;
      sample.chain = {};
    }
    if (!counter_.keep_cpu_) sample.cpu = kNoCpu;
    const StackEnd end = read_chain(events_[*event].attr, sample, frames_);
    if (OpenSlice* slice = slice_at(sample.time_ns))
      slice->add(static_cast<u32>(*event), sample, frames_, end, model, events_[*event].cgroup);
  }

  void count_loss(Record record) {
    const Losses lost = losses_in(record, family_);
    if (lost.samples + lost.side_band + lost.throttles == 0) return;
    if (OpenSlice* slice = slice_at(events_.sample_id(record).time_ns)) add_losses(slice->counts.lost, lost);
  }

  SliceCounter& counter_;
  const EventTable& events_ = counter_.events_;
  LaneState& lane_;
  const RingFamily family_;
  std::vector<IbsSource> ibs_sources_;  // by event
  std::vector<ChainFrame> frames_;
};

SliceCounter::SliceCounter(const Metadata& metadata, const Tracker& tracker, u64 most_waiting, bool keep_cpu)
    : metadata_(metadata), tracker_(tracker), most_waiting_(most_waiting), keep_cpu_(keep_cpu) {}

SliceCounter::~SliceCounter() = default;

std::unique_ptr<RecordConsumer> SliceCounter::make_stage(RingFamily family) {
  return std::make_unique<Stage>(*this, *lanes_.emplace_back(std::make_unique<LaneState>()), family);
}

void SliceCounter::restart(const SliceGrid& grid, u64 since_ns) {
  for (const auto& lane : lanes_) {
    const std::lock_guard lock(lane->mutex);
    lane->grid = grid;
    lane->since_ns = since_ns;
    lane->slices.clear();
  }
}

std::vector<LaneSlice> SliceCounter::take(u64 end) {
  std::vector<LaneSlice> taken;
  for (const auto& lane : lanes_) {
    const std::lock_guard lock(lane->mutex);
    lane->taken = end;
    for (auto slice = lane->slices.begin(); slice != lane->slices.end() && slice->first < end;) {
      taken.push_back({slice->first, std::move(slice->second.counts)});
      slice = lane->slices.erase(slice);
    }
  }
  return taken;
}

}  // namespace prof
