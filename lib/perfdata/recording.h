// A perf.data, prof's or anyone's, opened for reading.
//
// Opening makes one pass, which checks the file and keeps the records that describe processes. Samples stay in the
// file and are streamed by read_batches, so memory does not grow with their number.
#pragma once

#include <functional>
#include <memory>

#include "perfdata/attachment.h"
#include "perfdata/aux_chunk.h"
#include "perfdata/read_progress.h"
#include "perfdata/survey.h"

namespace prof {

// A run of whole records, valid during the call that it is passed to.
struct Batch {
  Bytes records;
  u64 position = 0;  // of its first byte, in the recording's records laid end to end

  u64 position_of(Record record) const { return position + static_cast<u64>(record.bytes().data() - records.data()); }
};

// A record that opening kept, valid while the Recording is.
struct KeptRecord {
  Record record;
  u64 position = 0;
};

class Recording {
 public:
  // "-" is standard input.
  static Result<Recording> open(const std::string& path,
                                std::shared_ptr<ReadProgress> progress = std::make_shared<ReadProgress>());
  Recording(Recording&& other) noexcept;
  ~Recording();

  const std::string& path() const;
  const Metadata& metadata() const;
  const EventTable& events() const;
  const Survey& survey() const;
  ReadProgress& progress() const;
  // Mapping, name, task, cgroup and kernel symbol records, and the recorder's descriptions, in the file's order.
  const std::vector<KeptRecord>& side_band() const;
  // Those that are not about the file itself.
  const std::vector<Attachment>& attachments() const;

  // In the file's order.
  const std::vector<AuxChunk>& aux_chunks() const;
  // Up to `size` of a chunk's bytes, from `start` on, at the front of `buffer`. Any thread may call it.
  Result<Bytes> read_aux(const AuxChunk& chunk, Buffer& buffer, u64 start = 0, u64 size = ~u64{0}) const;

  // Passes every record to `visit` once, on up to `workers` threads. One worker gets them in the file's order.
  // It stops early when `visit` returns false.
  Status read_batches(size_t workers, const std::function<bool(size_t worker, const Batch& batch)>& visit) const;

  // Of the first and last sample; reads them all if the file does not say. Empty without timed samples.
  Result<std::optional<TimeRange>> sample_times() const;

 private:
  struct State;
  explicit Recording(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
