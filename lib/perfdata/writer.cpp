#include "perfdata/writer.h"

#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/units.h"
#include "perfdata/features.h"
#include "perfdata/trace_block.h"

namespace prof {
namespace {

// Attachments are written once, and symbol names repay the effort.
constexpr int kAttachmentLevel = 9;

void put_feature_record(u32 bit, Bytes section, Buffer& out) {
  RecordEncoder record(out, kRecordFeature);
  record.u64(bit);
  record.bytes(section);
}

// The header, the ids and the attrs. The features come last in the file, so until it is finished perf learns of the
// compression from a feature record at the start of the data.
Buffer file_preamble(const Metadata& metadata, FileHeader& header) {
  Buffer preamble(sizeof header);
  Encoder out(preamble);
  std::vector<FileSection> ids;
  for (const RecordedEvent& event : metadata.events) {
    ids.push_back({out.size(), event.ids.size() * sizeof(u64)});
    out.bytes(Words(event.ids).bytes());
  }
  header.attr_entry_size = kStoredAttrSize + sizeof(FileSection);
  header.attrs = {out.size(), ids.size() * header.attr_entry_size};
  for (size_t index = 0; index < ids.size(); ++index) {
    encode_attr(metadata.events[index].attr, out);
    out.bytes(bytes_of(ids[index]));
  }
  header.data.offset = out.size();
  if (metadata.compression) {
    put_feature_record(kFeatureCompression, encode_features(metadata)[kFeatureCompression], preamble);
  }
  store(preamble.data(), header);
  return preamble;
}

Result<Buffer> pipe_preamble(const Metadata& metadata) {
  Buffer preamble;
  Encoder out(preamble);
  out.bytes(as_bytes(kFileMagic));
  out.u64(kPipeHeaderSize);
  constexpr size_t kMostIds = (kLargestRecord - kRecordHeaderSize - kStoredAttrSize) / sizeof(u64);
  for (const RecordedEvent& event : metadata.events) {
    if (event.ids.size() > kMostIds) {
      return fail(fmt::format("{} has {} counters, and the pipe layout holds {}", event.name,
                              format_count(event.ids.size()), format_count(kMostIds)),
                  "record to a file, or use -a, which needs one counter for each CPU");
    }
    RecordEncoder record(preamble, kRecordAttr);
    encode_attr(event.attr, record);
    record.bytes(Words(event.ids).bytes());
  }
  for (const auto& [bit, section] : encode_features(metadata)) {
    const bool has_own_record = bit == kFeatureTracingData || bit == kFeatureBuildIds;
    if (!has_own_record && section.size() <= kLargestRecord - 16) put_feature_record(bit, section, preamble);
  }
  if (!metadata.tracing_data.empty()) {
    const size_t size = round_up(metadata.tracing_data.size(), 8);
    RecordEncoder(preamble, kRecordTracingData).u32(static_cast<u32>(size));
    out.bytes(metadata.tracing_data);
    out.zeros(size - metadata.tracing_data.size());
  }
  return preamble;
}

// The table of sections, then the sections, for a place in the file.
Buffer feature_trailer(const Metadata& metadata, u64 offset, FileHeader& header) {
  const std::map<u32, Buffer> sections = encode_features(metadata);
  Buffer trailer;
  Encoder out(trailer);
  offset += sections.size() * sizeof(FileSection);
  for (const auto& [bit, section] : sections) {
    header.features[bit / 64] |= u64{1} << bit % 64;
    out.bytes(bytes_of(FileSection{offset, section.size()}));
    offset += section.size();
  }
  for (const auto& [bit, section] : sections) out.bytes(section);
  return trailer;
}

Attachment metadata_attachment(const Metadata& metadata) {
  return {AttachmentKind::Metadata, encode_metadata(metadata)};
}

// Plain, so that its size does not depend on what it says.
Buffer end_block(const EndMark& mark) {
  Buffer record;
  Buffer block;
  encode_attachment(AttachmentKind::End, bytes_of(mark), record);
  BlockEncoder(0).encode(record, block);
  return block;
}

}  // namespace

Writer::Writer(const OutputFile& output, int level)
    : output_(output),
      level_(level),
      recording_(static_cast<u32>(hash64(bytes_of(monotonic_ns()), static_cast<u64>(::getpid())))) {
  std::copy(kFileMagic.begin(), kFileMagic.end(), header_.magic.begin());
}

Result<std::unique_ptr<Writer>> Writer::start(const OutputFile& output, Metadata metadata, int level) {
  std::unique_ptr<Writer> writer(new Writer(output, level));
  writer->note_compression(metadata);
  writer->preamble_ = output.is_stream() ? PROF_TRY(pipe_preamble(metadata)) : file_preamble(metadata, writer->header_);
  PROF_TRY(writer->append(writer->preamble_));
  PROF_TRY(writer->attach(std::array{metadata_attachment(metadata)}));
  return writer;
}

void Writer::note_compression(Metadata& metadata) const {
  if (level_ == 0) return;
  const auto ratio = static_cast<u32>(size_ == 0 ? 0 : content_size_ / size_);
  metadata.compression = {static_cast<u32>(level_), ratio, kFrameContentLimit};
}

Status Writer::write_blocks(std::span<u8> blocks) {
  const std::lock_guard lock(mutex_);
  content_size_ += seal_blocks(blocks, recording_, sequence_);
  PROF_TRY(append(blocks));
  return cover_appended();
}

Status Writer::write_trace(const AuxChunk& chunk, Bytes trace) {
  Buffer block = encode_trace_block(chunk, trace);
  const u64 zeros = 0;
  const std::lock_guard lock(mutex_);
  content_size_ += seal_blocks(block, recording_, sequence_) + trace.size();
  PROF_TRY(append(block));
  if (!output_.is_stream()) trace_index_.push_back({size_ - kAuxtraceRecordSize, kAuxtraceRecordSize});
  PROF_TRY(append(trace));
  PROF_TRY(append(bytes_of(zeros).first(round_up(trace.size(), 8) - trace.size())));
  return cover_appended();
}

// Only after a write, so that the header never covers a torn block.
Status Writer::cover_appended() {
  if (output_.is_stream()) return {};
  header_.data.size = size_ - header_.data.offset;
  return check(write_at(output_.fd(), offsetof(FileHeader, data), bytes_of(header_.data)));
}

Status Writer::write_records(Bytes records) {
  Buffer blocks;
  make_encoder().encode(records, blocks);
  return write_blocks(blocks);
}

Status Writer::attach(std::span<const Attachment> attachments) {
  Buffer records;
  for (const Attachment& attachment : attachments) encode_attachment(attachment.kind, attachment.content, records);
  Buffer blocks;
  BlockEncoder(level_ == 0 ? 0 : std::max(level_, kAttachmentLevel)).encode(records, blocks);
  return write_blocks(blocks);
}

Status Writer::update_metadata(Metadata metadata) {
  note_compression(metadata);
  return attach(std::array{metadata_attachment(metadata)});
}

Status Writer::finish_round() {
  {
    // Two rounds release everything before them, so more in a row would only grow an idle recording.
    const std::lock_guard lock(mutex_);
    if (sequence_ == sequence_at_round_[0] + 2) return {};
    sequence_at_round_[0] = std::exchange(sequence_at_round_[1], sequence_);
  }
  Buffer block;
  BlockEncoder(0).encode(bytes_of(perf_event_header{kRecordFinishedRound, 0, kRecordHeaderSize}), block);
  return write_blocks(block);
}

Status Writer::finish(Metadata metadata) {
  note_compression(metadata);
  PROF_TRY(attach(std::array{metadata_attachment(metadata)}));

  if (!trace_index_.empty()) {
    Encoder index(metadata.other_features[kFeatureTraceIndex]);
    index.u64(trace_index_.size());
    for (const FileSection& entry : trace_index_) index.bytes(bytes_of(entry));
  }
  FileHeader header = header_;
  Buffer trailer;
  if (!output_.is_stream()) {
    const u64 data_end = size_ + end_block({}).size();
    header.data.size = data_end - header.data.offset;
    trailer = feature_trailer(metadata, data_end, header);
    store(preamble_.data(), header);
  }
  Buffer end = end_block({trailer.size(), outer_checksum(preamble_, trailer)});
  PROF_TRY(write_blocks(end));
  if (output_.is_stream()) return {};
  PROF_TRY(append(trailer));
  PROF_TRY(check(write_at(output_.fd(), 0, bytes_of(header))));
  // A network file system reports a failed write only when a descriptor is closed.
  return check(::close(::dup(output_.fd())) == 0 ? Status() : fail_errno(errno, "close"));
}

u64 Writer::size() const {
  const std::lock_guard lock(mutex_);
  return size_;
}

Status Writer::append(Bytes bytes) {
  if (!status_) return status_;
  PROF_TRY(check(write_all(output_.fd(), bytes)));
  size_ += bytes.size();
  return {};
}

Status Writer::check(Status status) {
  if (!status) status_ = fail_errno(status.error().errno_value, fmt::format("cannot write {}", output_.path()));
  return status_;
}

}  // namespace prof
