// Takes a recording's records in the first pass, and gathers what a Recording knows without its samples.
#pragma once

#include "perfdata/attachment.h"
#include "perfdata/aux_chunk.h"
#include "perfdata/survey.h"

namespace prof {

// A stretch of the input that the second pass can read by itself.
struct Extent {
  enum class Kind : u8 {
    Records,
    Frame,  // one of prof's own
    Stream  // records, among them COMPRESSED ones that depend on all those before
  };
  Kind kind = Kind::Records;
  bool starts_file = false;  // each file of a directory has its own stream
  u32 size = 0;
  u32 content_size = 0;  // of a frame
  u64 offset = 0;
  u64 position = 0;
};

struct Contents {
  Metadata metadata;
  EventTable events;
  Survey survey;
  std::vector<Extent> extents;
  std::vector<Attachment> attachments;
  std::vector<AuxChunk> aux_chunks;
  Buffer kept_records;
  std::vector<u64> kept_positions;
};

class Surveyor {
 public:
  // `metadata` is what the container said. How much may be kept depends on the file's `stored_size`.
  Surveyor(Metadata metadata, u64 stored_size);

  void add(Record record) {
    if (record.type() == PERF_RECORD_SAMPLE) {
      ++contents_.survey.samples;
    } else {
      add_other(record);
    }
    position_ += record.size();
  }
  void add_unread_samples(u64 count, u64 bytes);
  // The bytes that follow the AUXTRACE record, or the TRACING_DATA one, that was added last.
  void add_aux(Record record, u64 file_offset);
  void add_tracing_data(Bytes data) { contents_.metadata.tracing_data.assign(data.begin(), data.end()); }
  void add_extent(const Extent& extent) {
    if (make_room(sizeof extent)) contents_.extents.push_back(extent);
  }
  void add_damage(Notice damage) { contents_.survey.damage.push_back(std::move(damage)); }
  void add_hole() {
    if (make_room(sizeof position_)) contents_.survey.holes.push_back(position_);
  }

  u64 position() const { return position_; }
  bool saw_kernel_record() const { return contents_.survey.samples != 0 || saw_side_band_; }
  const std::optional<EndMark>& end_mark() const { return end_mark_; }
  // The recorder stores its metadata a second time as it finishes.
  bool saw_closing_metadata() const { return metadata_attachments_ > 1; }
  // A limit has been passed, and the scan should stop.
  bool refused() const { return !status_; }
  void refuse(Error error) {
    if (status_) status_ = fail(std::move(error));
  }

  // `sealed` says that prof made the recording.
  Result<Contents> finish(bool sealed) &&;

 private:
  void add_other(Record record);
  void add_attr(Record record);
  void add_attachment(Attachment attachment);
  void add_simpleperf_ids(Record record);
  void keep(Record record);
  // False, and the recording is refused, when `size` more bytes may not be kept.
  bool make_room(u64 size);

  Contents contents_;
  u64 kept_limit_;
  u64 kept_size_ = 0;
  u64 position_ = 0;
  size_t event_types_ = 0;
  size_t metadata_attachments_ = 0;
  bool saw_side_band_ = false;
  u64 malformed_ = 0;
  std::map<u32, Buffer> piped_features_;  // decoded last, as some refer to the events
  AttachmentAssembler attachments_;
  std::optional<EndMark> end_mark_;
  Status status_;
};

}  // namespace prof
