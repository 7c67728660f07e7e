#include "live/slice_counter.h"

#include "pipeline/tally.h"
#include "samples/sample_counter.h"

namespace prof {
namespace {

// A slice that is still being added to.
struct SliceTables {
  Profile counts;
  ProfileTables tables{counts};
};

class OpenSlice : public SliceTables, private SampleCounter {
 public:
  OpenSlice(const SampleSource& source, const LoadOptions& options) : SampleCounter({source, options, tables}) {
    counts.events.resize(source.events.size());
  }

  // The model must not change meanwhile. Images are copied, as the tracker may sweep them away before the slice is
  // read.
  void add_records(Bytes records) {
    const size_t known = counts.locations.size();
    reader_.forget_tasks();
    add({records});
    for (Profile::Location& location : std::span(counts.locations).subspan(known)) {
      const auto [own, added] = images_.try_emplace(location.image, counts.images.size());
      if (added) counts.images.push_back({pass_.source.model.images()[location.image]});
      location.image = own->second;
    }
  }

  Profile close() {
    counts.entries.resize(finish());
    move_entries_to(counts.entries);
    return std::move(counts);
  }

 private:
  absl::flat_hash_map<ImageId, ImageId> images_;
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
  Stage(SliceCounter& counter, LaneState& lane, RingFamily family) : counter_(counter), lane_(lane), family_(family) {}

  // Each run of samples that fall in one slice is counted at once.
  Status consume(Bytes records) override {
    const std::lock_guard lock(lane_.mutex);
    if (!lane_.grid) return {};
    const Tracker::View model(counter_.tracker_);
    std::optional<u64> index;
    const u8* start = records.data();
    const auto end_run = [&](const u8* end) {
      if (index) open_slice(*index, *model).add_records({start, end});
      start = end;
    };
    for (const Record record : Records(records)) {
      if (record.type() != PERF_RECORD_SAMPLE) {
        count_loss(record, *model);
      } else if (const std::optional<u64> own = index_of(record); own != index) {
        end_run(record.bytes().data());
        index = own;
      }
    }
    end_run(records.data() + records.size());
    return {};
  }
  Status flush() override { return {}; }

 private:
  // Empty for a time that has been forgotten.
  std::optional<u64> index_of(Record record) const {
    const u64 time_ns = counter_.events_.sample_id(record).time_ns;
    if (time_ns < lane_.since_ns) return std::nullopt;
    return std::max(lane_.grid->index_at(time_ns), lane_.taken);
  }

  OpenSlice& open_slice(u64 index, const ProcessModel& model) {
    auto& slices = lane_.slices;
    while (!slices.empty() && slices.begin()->first + counter_.most_waiting_ < index) {
      const u64 next = slices.begin()->first + 1;
      for (u64 known = 0; known < next && !counter_.first_whole_.compare_exchange_weak(known, next);) {
      }
      slices.erase(slices.begin());
    }
    const SampleSource source{.metadata = counter_.metadata_,
                              .events = counter_.events_,
                              .model = model,
                              .own_frames = counter_.options_.own_frames};
    return slices.try_emplace(index, source, counter_.options_).first->second;
  }

  void count_loss(Record record, const ProcessModel& model) {
    const Losses lost = losses_in(record, family_);
    if (lost.samples + lost.side_band + lost.throttles == 0) return;
    if (const std::optional<u64> index = index_of(record)) add_losses(open_slice(*index, model).counts.lost, lost);
  }

  SliceCounter& counter_;
  LaneState& lane_;
  const RingFamily family_;
};

SliceCounter::SliceCounter(const Metadata& metadata, const Tracker& tracker, u64 most_waiting, LoadOptions options)
    : metadata_(metadata), tracker_(tracker), most_waiting_(most_waiting), options_(std::move(options)) {}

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
      taken.push_back({slice->first, slice->second.close()});
      slice = lane->slices.erase(slice);
    }
  }
  return taken;
}

}  // namespace prof
