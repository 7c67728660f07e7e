#include "perfdata/surveyor.h"

#include "base/notice.h"
#include "base/units.h"
#include "perfdata/event_names.h"
#include "perfdata/features.h"
#include "perfdata/layout.h"
#include "perfdata/older_files.h"
#include "records/sideband.h"

namespace prof {
namespace {

constexpr u64 kEventUpdateName = 2;
constexpr u32 kRecordStatConfig = 75;
// Beyond so many types, the others are counted together.
constexpr size_t kMostCountedTypes = 256;
constexpr u32 kAnyOtherType = ~u32{0};
// What holding a record costs beyond its bytes, here and in the process model.
constexpr u64 kKeptOverhead = 64;

// A ring's LOST records miss the loss at the very end. Recorders therefore close with each event's total, as a
// LOST_SAMPLES record without a time; one with a time comes from hardware that dropped a sample before the ring.
void count_losses(Contents& contents, bool rings_kept_apart) {
  struct Tally {
    u64 from_rings = 0;
    u64 closing_totals = 0;
    u64 from_hardware = 0;
    u64 total() const { return std::max(from_rings, closing_totals) + from_hardware; }
  } samples, side_band;
  for (const Record record : Records(contents.kept_records)) {
    if (record.type() != PERF_RECORD_LOST && record.type() != PERF_RECORD_LOST_SAMPLES) continue;
    const std::optional<Sideband> parsed = parse_sideband(record);
    if (!parsed) continue;
    const std::optional<size_t> event = contents.events.find(record);
    Tally& tally = rings_kept_apart && event && is_dummy(contents.events[*event].attr) ? side_band : samples;
    if (const auto* lost = std::get_if<LostRecord>(&*parsed)) {
      tally.from_rings += lost->count;
    } else {
      const bool closing = contents.events.timed() && contents.events.sample_id(record).time_ns == 0;
      (closing ? tally.closing_totals : tally.from_hardware) += std::get<LostSamplesRecord>(*parsed).count;
    }
  }
  contents.survey.lost.samples = samples.total();
  contents.survey.lost.maybe_by_timer = samples.from_rings == 0 && samples_only_timers(contents.events);
  contents.survey.lost.side_band = side_band.total();
  keep_own_losses(contents.survey.lost, contents.metadata);
}

// A pipe names its events in records of their own.
void apply_event_updates(Contents& contents) {
  const EventTable events(contents.metadata.events);
  for (const Record record : Records(contents.kept_records)) {
    if (record.type() != kRecordEventUpdate) continue;
    Cursor in(record.body());
    const u64 kind = in.u64();
    const std::optional<size_t> event = events.find_id(in.u64());
    if (kind == kEventUpdateName && event) contents.metadata.events[*event].name = in.padded_text(in.remaining());
  }
}

// A new field of a sample goes after those that prof uses. A new one among the counts would move them.
Status check_events(Metadata& metadata) {
  size_t ids = 0;
  u64 unknown_fields = 0;
  for (const RecordedEvent& event : metadata.events) {
    ids += event.ids.size();
    unknown_fields |= event.attr.sample_type & ~kKnownSampleFields;
    const u64 unknown_format = event.attr.read_format & ~kKnownReadFormat;
    if (unknown_format != 0 && (event.attr.sample_type & PERF_SAMPLE_READ)) {
      return fail(fmt::format("its samples hold counts in a format that prof does not know (read_format {:#x})",
                              unknown_format),
                  "read it with a later prof, or the perf that made it");
    }
  }
  if (ids > kIdLimit)
    return fail(fmt::format("it has more than {} counters, which is prof's limit", format_count(kIdLimit)));
  if (unknown_fields != 0) {
    metadata.notices.push_back(make_notice(NoticeKind::UnknownSampleFields, {unknown_fields}));
  }
  return {};
}

void note_unknown_records(Contents& contents) {
  u64 count = 0;
  for (const auto& [type, each] : contents.survey.record_counts) count += is_known_record_type(type) ? 0 : each;
  if (count == 0) return;
  contents.metadata.notices.push_back(make_notice(NoticeKind::UnknownRecords, {count}));
}

}  // namespace

Surveyor::Surveyor(Metadata metadata, u64 stored_size)
    : kept_limit_(std::min(kKeptLimit, kKeptAllowance + std::min(stored_size, kKeptLimit) * kKeptRatioLimit)) {
  contents_.metadata = std::move(metadata);
}

bool Surveyor::make_room(u64 size) {
  kept_size_ += size;
  if (kept_size_ > kept_limit_ && status_) {
    refuse({fmt::format(
        "its mappings, tasks, names and index take more than {}, which is prof's limit for a file of its size",
        format_size(kept_limit_))});
  }
  return status_.has_value();
}

void Surveyor::add_unread_samples(u64 count, u64 bytes) {
  contents_.survey.samples += count;
  position_ += bytes;
}

void Surveyor::add_aux(Record record, u64 file_offset) {
  Cursor in(record.body());
  const AuxChunk chunk{in.u64(),   in.u64(), in.u64(), in.u32(), in.u32(), in.u32(), position_ - record.size(),
                       file_offset};
  contents_.survey.aux_bytes += chunk.size;
  if (make_room(sizeof chunk)) contents_.aux_chunks.push_back(chunk);
}

void Surveyor::add_other(Record record) {
  if (is_attachment(record)) {
    if (!make_room(record.size() + kKeptOverhead)) return;
    if (auto attachment = attachments_.add(record)) add_attachment(std::move(*attachment));
    return;
  }
  std::map<u32, u64>& counts = contents_.survey.record_counts;
  const bool apart = counts.size() < kMostCountedTypes || is_known_record_type(record.type());
  ++counts[apart ? record.type() : kAnyOtherType];
  saw_side_band_ |= record.type() < kFirstToolRecord;
  switch (record.type()) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
    case PERF_RECORD_CGROUP:
    case PERF_RECORD_KSYMBOL:
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
      if (parse_sideband(record)) return keep(record);
      ++malformed_;
      return;
    case kRecordIdIndex:
    case kRecordAuxtraceInfo:
    case kRecordTimeConv:
    case kRecordEventUpdate:
      return keep(record);
    case PERF_RECORD_THROTTLE:
      ++contents_.survey.lost.throttles;
      return;
    case PERF_RECORD_AUX: {
      Cursor in(record.body());
      in.skip(2 * sizeof(u64));
      contents_.survey.lost.trace_gaps += (in.u64() & PERF_AUX_FLAG_TRUNCATED) != 0;
      return;
    }
    case kRecordAttr:
      return add_attr(record);
    case kRecordEventType:
      // There is one for each event, and each costs a search through them.
      if (++event_types_ <= kMostCountedTypes) apply_event_type(record.body(), contents_.metadata.events);
      return;
    case kRecordSimpleperfEventIds:
      return add_simpleperf_ids(record);
    case kRecordBuildId:
      if (!make_room(record.size() + kKeptOverhead)) return;
      if (auto entry = decode_build_id(record)) contents_.metadata.build_ids.push_back(std::move(*entry));
      return;
    case kRecordFeature: {
      Cursor in(record.body());
      const u64 bit = in.u64();
      const Bytes section = in.rest();
      if (bit < kFeatureBitCount) piped_features_[static_cast<u32>(bit)].assign(section.begin(), section.end());
      return;
    }
    default:
      return;
  }
}

void Surveyor::add_simpleperf_ids(Record record) {
  if (!make_room(record.size() * 3)) return;
  Cursor in(record.body());
  const Words pairs(in.array(in.u64(), 2 * sizeof(u64)));
  std::vector<RecordedEvent>& events = contents_.metadata.events;
  for (size_t index = 0; index < pairs.size(); index += 2) {
    if (pairs[index] < events.size()) events[pairs[index]].ids.push_back(pairs[index + 1]);
  }
  malformed_ += in.overran();
}

void Surveyor::add_attr(Record record) {
  if (!make_room(record.size())) return;
  Cursor in(record.body());
  const u32 size = decode_attr(record.body()).size;
  RecordedEvent event{.attr = decode_attr(in.bytes(size == 0 ? PERF_ATTR_SIZE_VER0 : size))};
  while (in.remaining() >= sizeof(u64)) event.ids.push_back(in.u64());
  if (in.overran()) {
    ++malformed_;
  } else if (contents_.metadata.events.size() == kStoredEventLimit) {
    status_ = fail(fmt::format("it has more than {} events, which is prof's limit", format_count(kStoredEventLimit)));
  } else {
    contents_.metadata.events.push_back(std::move(event));
  }
}

void Surveyor::add_attachment(Attachment attachment) {
  switch (attachment.kind) {
    case AttachmentKind::Metadata:
      if (auto metadata = decode_metadata(attachment.content)) {
        contents_.metadata = std::move(*metadata);
        ++metadata_attachments_;
      } else {
        ++malformed_;
      }
      break;
    case AttachmentKind::End:
      end_mark_ = Cursor(attachment.content).read<EndMark>();
      break;
    // The parts, end to end, stand in for the whole until that comes.
    case AttachmentKind::JitPart:
    case AttachmentKind::Jit: {
      auto jit = std::ranges::find(contents_.attachments, AttachmentKind::Jit, &Attachment::kind);
      if (jit == contents_.attachments.end()) jit = contents_.attachments.insert(jit, {AttachmentKind::Jit});
      if (attachment.kind == AttachmentKind::Jit) jit->content.clear();
      Encoder(jit->content).bytes(attachment.content);
      break;
    }
    default:
      contents_.attachments.push_back(std::move(attachment));
  }
}

void Surveyor::keep(Record record) {
  if (!make_room(record.size() + kKeptOverhead)) return;
  Encoder(contents_.kept_records).bytes(record.bytes());
  contents_.kept_positions.push_back(position_);
}

Result<Contents> Surveyor::finish(bool sealed) && {
  if (!status_) return fail(status_.error());
  if (contents_.survey.samples == 0 && contents_.survey.record_counts.contains(kRecordStatConfig)) {
    return fail("it holds the counts of 'perf stat record', and no samples", "read it with 'perf stat report'");
  }
  PROF_TRY(check_events(contents_.metadata));
  note_unknown_records(contents_);
  for (const auto& [bit, section] : piped_features_) malformed_ += !decode_feature(bit, section, contents_.metadata);
  apply_event_updates(contents_);
  name_remaining_events(contents_.metadata);
  complete_older_metadata(contents_.metadata);
  contents_.events = EventTable(contents_.metadata.events);
  if (contents_.survey.samples != 0) contents_.survey.record_counts[PERF_RECORD_SAMPLE] = contents_.survey.samples;
  count_losses(contents_, sealed);
  if (malformed_ != 0) add_damage({fmt::format("{} had to be skipped", count_of(malformed_, "malformed record"))});
  return std::move(contents_);
}

}  // namespace prof
