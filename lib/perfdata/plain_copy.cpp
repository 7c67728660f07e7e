#include "perfdata/plain_copy.h"

#include "perfdata/features.h"
#include "perfdata/layout.h"
#include "perfdata/writer.h"

namespace prof {
namespace {

// The writer makes its own of these, from the metadata and the attachments.
bool describes_the_file(Record record) {
  const u32 type = record.type();
  return is_attachment(record) || type == kRecordAttr || type == kRecordEventType || type == kRecordTracingData ||
         type == kRecordBuildId || type == kRecordFeature || is_simpleperf_record(type);
}

class PlainCopier {
 public:
  PlainCopier(const Recording& recording, Writer& writer) : recording_(recording), writer_(writer) {}

  Status add(const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      if (record.type() == kRecordAuxtrace) {
        PROF_TRY(flush());
        PROF_TRY(copy_trace(batch.position_of(record)));
      } else if (!describes_the_file(record)) {
        Encoder(records_).bytes(record.bytes());
      }
    }
    return flush();
  }

 private:
  Status flush() {
    if (!records_.empty()) PROF_TRY(writer_.write_records(records_));
    records_.clear();
    return {};
  }

  // A record whose trace was cut off has no chunk.
  Status copy_trace(u64 position) {
    const std::vector<AuxChunk>& chunks = recording_.aux_chunks();
    const auto chunk = std::ranges::lower_bound(chunks, position, {}, &AuxChunk::position);
    if (chunk == chunks.end() || chunk->position != position) return {};
    return writer_.write_trace(*chunk, PROF_TRY(recording_.read_aux(*chunk, trace_)));
  }

  const Recording& recording_;
  Writer& writer_;
  Buffer records_;
  Buffer trace_;
};

}  // namespace

Status write_plain_copy(const Recording& recording, const OutputFile& output) {
  Metadata metadata = recording.metadata();
  metadata.compression.reset();
  for (const u32 bit : {kFeatureTraceIndex, kFeatureDirectory}) metadata.other_features.erase(bit);
  // The copy is sound in itself, and must not pass for the whole.
  for (const Notice& damage : recording.survey().damage) {
    metadata.notices.push_back({"this is a copy of an incomplete recording: " + damage.message});
  }
  const std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, metadata, 0));
  PlainCopier copier(recording, *writer);
  Status copied;
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    copied = copier.add(batch);
    return copied.has_value();
  }));
  PROF_TRY(copied);
  PROF_TRY(writer->attach(recording.attachments()));
  return writer->finish(std::move(metadata));
}

}  // namespace prof
