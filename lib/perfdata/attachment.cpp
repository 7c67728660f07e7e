#include "perfdata/attachment.h"

#include "base/hash.h"
#include "base/packing.h"
#include "perfdata/features.h"
#include "perfdata/layout.h"
#include "records/stored_notices.h"

namespace prof {

void packed_fields(MaybeConst<CgroupLabel> auto& label, auto&& visit) {
  visit(label.unit, label.container, label.pod, label.pod_namespace);
}

namespace {

constexpr std::string_view kMagic = "PROFDATA";
constexpr size_t kPieceSize = 32768;

}  // namespace

void encode_attachment(AttachmentKind kind, Bytes content, Buffer& out) {
  size_t offset = 0;
  do {
    const size_t size = std::min(kPieceSize, content.size() - offset);
    RecordEncoder record(out, kRecordEventType);
    record.bytes(as_bytes(kMagic));
    record.u32(static_cast<u32>(kind));
    record.u32(static_cast<u32>(size));
    record.u64(offset);
    record.u64(content.size());
    record.bytes(content.subspan(offset, size));
    offset += size;
  } while (offset < content.size());
}

bool is_attachment(Record record) {
  return record.type() == kRecordEventType && as_text(record.body()).starts_with(kMagic);
}

std::optional<Attachment> AttachmentAssembler::add(Record record) {
  Cursor in(record.body());
  in.skip(kMagic.size());
  const auto kind = static_cast<AttachmentKind>(in.u32());
  const u32 size = in.u32();
  const u64 offset = in.u64();
  const u64 total = in.u64();
  const Bytes piece = in.bytes(size);
  if (offset == 0) partial_ = {kind, {}};
  if (in.overran() || kind != partial_.kind || offset != partial_.content.size() || total > kFeatureSizeLimit) {
    partial_ = {};
    return std::nullopt;
  }
  Encoder(partial_.content).bytes(piece);
  if (partial_.content.size() < total) return std::nullopt;
  return std::exchange(partial_, {});
}

Buffer encode_metadata(const Metadata& metadata) {
  Buffer content;
  Encoder out(content);
  out.varint(metadata.events.size());
  for (const RecordedEvent& event : metadata.events) {
    out.text(as_text(bytes_of(event.attr)));
    out.text(as_text(Words(event.ids).bytes()));
    out.text(event.name);
    out.text(event.cgroup);
  }
  std::map<u32, Buffer> features = encode_features(metadata);
  features.erase(kFeatureEventNames);
  out.varint(features.size());
  for (const auto& [bit, section] : features) {
    out.varint(bit);
    out.text(as_text(section));
  }
  Packer put{out};
  put(metadata.started_unix_s, metadata.kernel_hidden);
  encode_notice_words(metadata.notices, out);
  put(metadata.extent.target, metadata.extent.ending, metadata.extent.partial);
  put(metadata.shares_rings, metadata.own_lost_samples, metadata.rings_shrunk);
  encode_notice_values(metadata.notices, out);
  if (!metadata.covered && metadata.cgroup_labels.empty()) return content;
  put(metadata.covered.has_value());
  if (metadata.covered) put(metadata.covered->first_ns, metadata.covered->last_ns);
  Packer{out, Structures::Sized}(metadata.cgroup_labels);
  return content;
}

std::optional<Metadata> decode_metadata(Bytes content) {
  Metadata metadata;
  Unpacker take{Cursor(content)};
  Cursor& in = take.in;
  bool sound = true;
  std::array<bool, kFeatureBitCount> seen{};
  for (size_t left = in.count(kStoredEventLimit); left > 0 && !in.overran(); --left) {
    RecordedEvent& event = metadata.events.emplace_back();
    event.attr = decode_attr(as_bytes(in.text()));
    const Words ids(as_bytes(in.text()));
    for (size_t index = 0; index < ids.size(); ++index) event.ids.push_back(ids[index]);
    event.name = in.text();
    event.cgroup = in.text();
  }
  for (size_t left = in.count(kStoredEventLimit); left > 0 && !in.overran(); --left) {
    const auto bit = static_cast<u32>(in.varint() % kFeatureBitCount);
    const Bytes section = as_bytes(in.text());
    sound = sound && !std::exchange(seen[bit], true) && decode_feature(bit, section, metadata);
  }
  take(metadata.started_unix_s, metadata.kernel_hidden);
  metadata.notices = decode_notice_words(in);
  if (in.remaining() != 0) take(metadata.extent.target, metadata.extent.ending, metadata.extent.partial);
  if (in.remaining() != 0) take(metadata.shares_rings, metadata.own_lost_samples);
  if (in.remaining() != 0) {
    take(metadata.rings_shrunk);
    decode_notice_values(in, metadata.notices);
  }
  if (in.remaining() != 0) {
    if (in.varint() != 0) metadata.covered = TimeRange{in.varint(), in.varint()};
    take.structures = Structures::Sized;
    take(metadata.cgroup_labels);
    sound = sound && (!metadata.covered || metadata.covered->first_ns <= metadata.covered->last_ns);
  }
  if (!sound || in.overran()) return std::nullopt;
  return metadata;
}

u64 outer_checksum(Bytes preamble, Bytes trailer) { return hash64(trailer, hash64(preamble)); }

}  // namespace prof
