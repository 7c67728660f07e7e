#include "perfdata/plain_copy.h"

#include "base/notice.h"
#include "perfdata/copy_origin.h"
#include "perfdata/features.h"
#include "perfdata/layout.h"
#include "perfdata/sampled_binaries.h"
#include "perfdata/writer.h"

namespace prof {
namespace {

constexpr u32 kFeatureCpuTopology = 13;
constexpr u32 kFeatureBranchStack = 15;
constexpr u32 kLastPipedFeature = 31;

// The writer makes its own of these, from the metadata and the attachments.
bool describes_the_file(Record record) {
  const u32 type = record.type();
  return is_attachment(record) || type == kRecordAttr || type == kRecordEventType || type == kRecordTracingData ||
         type == kRecordBuildId || type == kRecordFeature || is_simpleperf_record(type);
}

// perf stops at a recorder's record of a later version than its own. None of those since 6.1 says anything of samples.
bool is_too_new(Record record) { return record.type() > kRecordFinishedInit; }

// Its section is empty. perf report shows branches when it is there.
void mark_branch_stacks(Metadata& metadata) {
  const auto has_branches = [](const RecordedEvent& event) {
    return (event.attr.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0 &&
           (event.attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) == 0;
  };
  if (std::ranges::any_of(metadata.events, has_branches)) metadata.other_features.try_emplace(kFeatureBranchStack);
}

// In a pipe perf refuses features that it does not know, and takes the padding after an older CPU topology for more of
// it. prof still gets them, from the metadata at the end.
Metadata without_unpipeable_features(Metadata metadata) {
  std::erase_if(metadata.other_features, [](const auto& feature) {
    return feature.first == kFeatureCpuTopology || feature.first > kLastPipedFeature;
  });
  return metadata;
}

// A pipe has the entries of the build-id feature as records.
Status write_build_id_records(const Metadata& metadata, Writer& writer) {
  const Buffer section = encode_features(metadata)[kFeatureBuildIds];
  Buffer records;
  for (const Record entry : Records(section)) RecordEncoder(records, kRecordBuildId, entry.misc()).bytes(entry.body());
  return records.empty() ? Status() : writer.write_records(records);
}

class PlainCopier {
 public:
  PlainCopier(const Recording& recording, Writer& writer) : recording_(recording), writer_(writer) {}

  Status add(const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      if (record.type() == kRecordAuxtrace) {
        PROF_TRY(flush());
        PROF_TRY(copy_trace(batch.position_of(record)));
      } else if (!describes_the_file(record) && !is_too_new(record)) {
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
    metadata.notices.push_back(make_notice(NoticeKind::CopyOfIncomplete, {damage.message}));
  }
  mark_branch_stacks(metadata);
  list_sampled_binaries(recording.attachments(), metadata);
  const std::unique_ptr<Writer> writer =
      PROF_TRY(Writer::start(output, output.is_stream() ? without_unpipeable_features(metadata) : metadata, 0));
  const Attachment origin = describe_origin(recording.survey());
  PROF_TRY(writer->attach({&origin, 1}));
  if (output.is_stream()) PROF_TRY(write_build_id_records(metadata, *writer));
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
