#include "perfdata/block.h"

#include <zstd.h>

#include "base/hash.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

static_assert(sizeof(Seal) == 40 && kLargestBlock >= kFrameContentLimit + kRecordHeaderSize + sizeof(Seal));

constexpr size_t kPlainPrefix = kSealOffsets[0] + sizeof(Seal);
constexpr size_t kCompressedPrefix = kSealOffsets[1] + sizeof(Seal);
constexpr size_t kFrameRoom = kLargestRecord - kCompressedPrefix;

size_t seal_offset(Bytes block) { return kSealOffsets[load<u32>(block.data()) == kRecordCompressed]; }

size_t block_size(Bytes block, const Seal& seal) {
  return seal.flags & Seal::kCompressed ? Record::claimed_size(block) : kPlainPrefix + seal.payload_size;
}

// Of every byte of the block but the checksum's own.
u64 checksum_of(Bytes block) {
  const size_t place = seal_offset(block) + offsetof(Seal, checksum);
  return hash64(block.subspan(place + sizeof(u64)), hash64(block.first(place)));
}

// A seal for the leading records that fit in `limit` bytes, or for the first one alone.
Seal describe_leading(Bytes records, size_t limit) {
  Seal seal{.flags = Seal::kOnlySamples};
  std::copy(kSealMagic.begin(), kSealMagic.end(), seal.magic.begin());
  for (const Record record : Records(records)) {
    if (seal.content_size != 0 && seal.content_size + record.size() > limit) break;
    seal.content_size += static_cast<u32>(record.size());
    if (record.type() == PERF_RECORD_SAMPLE) {
      ++seal.samples;
    } else {
      seal.flags = 0;
    }
  }
  return seal;
}

void append_plain(Bytes records, Seal seal, Buffer& out) {
  seal.payload_size = seal.content_size;
  RecordEncoder(out, kRecordEventType).bytes(bytes_of(seal));
  Encoder(out).bytes(records);
}

}  // namespace

bool starts_like_block(Bytes bytes) {
  if (bytes.size() < kSealOffsets[1] + kSealMagic.size()) return false;
  const u32 type = load<u32>(bytes.data());
  return (type == kRecordEventType || type == kRecordCompressed) &&
         as_text(bytes.subspan(seal_offset(bytes))).starts_with(kSealMagic);
}

std::optional<Block> parse_block(Bytes bytes) {
  if (!starts_like_block(bytes) || bytes.size() < seal_offset(bytes) + sizeof(Seal)) return std::nullopt;
  const size_t prefix = seal_offset(bytes) + sizeof(Seal);
  const auto seal = load<Seal>(bytes.data() + seal_offset(bytes));
  const size_t size = block_size(bytes, seal);
  if (size > std::min(bytes.size(), kLargestBlock) || size < prefix + seal.payload_size) return std::nullopt;
  if (seal.content_size > kFrameContentLimit || checksum_of(bytes.first(size)) != seal.checksum) return std::nullopt;
  return Block{seal, size, bytes.first(size).last(seal.payload_size)};
}

u64 seal_blocks(std::span<u8> blocks, u32 recording, u32& next_sequence) {
  u64 content_size = 0;
  while (!blocks.empty()) {
    u8* const place = blocks.data() + seal_offset(blocks);
    auto seal = load<Seal>(place);
    const size_t size = block_size(blocks, seal);
    seal.recording = recording;
    seal.sequence = next_sequence++;
    store(place, seal);
    store(place + offsetof(Seal, checksum), checksum_of(blocks.first(size)));
    blocks = blocks.subspan(size);
    content_size += seal.content_size;
  }
  return content_size;
}

BlockEncoder::BlockEncoder(int level)
    : context_(level == 0 ? nullptr : ZSTD_createCCtx(), ZSTD_freeCCtx), content_goal_(kFrameContentLimit) {
  if (level == 0) return;
  if (!context_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

void BlockEncoder::encode(Bytes records, Buffer& out) {
  while (Record::first_of(records)) {
    const Seal seal = describe_leading(records, content_goal_);
    const Bytes content = records.first(seal.content_size);
    if (context_ && try_compressed(content, seal, out)) {
      records = records.subspan(content.size());
    } else if (context_ && Record::first_of(records)->size() < content.size()) {
      content_goal_ = content.size() / 2;
    } else {
      append_plain(content, seal, out);
      records = records.subspan(content.size());
    }
  }
}

// perf takes a skippable frame only ahead of the data frame, and no padding after it, so the padding that keeps
// records aligned goes inside the skippable frame.
bool BlockEncoder::try_compressed(Bytes records, Seal seal, Buffer& out) {
  const size_t start = out.size();
  out.resize(start + kCompressedPrefix + round_up(std::min(kFrameRoom, ZSTD_compressBound(records.size())), 8));
  u8* const frame = out.data() + start + kCompressedPrefix;
  const size_t frame_size =
      ZSTD_compress2(context_.get(), frame, out.size() - start - kCompressedPrefix, records.data(), records.size());
  if (ZSTD_isError(frame_size)) {
    out.resize(start);
    return false;
  }
  const size_t padding = round_up(frame_size, 8) - frame_size;
  std::memmove(frame + padding, frame, frame_size);
  std::memset(frame, 0, padding);
  out.resize(start + kCompressedPrefix + padding + frame_size);

  seal.flags |= Seal::kCompressed;
  seal.payload_size = static_cast<u32>(frame_size);
  store(&out[start], perf_event_header{kRecordCompressed, 0, static_cast<u16>(out.size() - start)});
  store(&out[start + 8], std::array<u32, 2>{ZSTD_MAGIC_SKIPPABLE_START, static_cast<u32>(sizeof seal + padding)});
  store(&out[start + kSealOffsets[1]], seal);

  // Aim at three quarters of a record, so that a worse batch seldom has to be compressed twice.
  content_goal_ = std::clamp(records.size() * (kFrameRoom * 3 / 4) / frame_size, kFrameRoom / 2, kFrameContentLimit);
  return true;
}

FrameDecoder::FrameDecoder() : context_(nullptr, ZSTD_freeDCtx) {}

std::optional<Bytes> FrameDecoder::decode(Bytes frame, size_t content_size) {
  if (!context_) context_.reset(ZSTD_createDCtx());
  if (!context_) throw std::bad_alloc();
  if (content_.size() < content_size) content_.resize(content_size);
  const size_t size = ZSTD_decompressDCtx(context_.get(), content_.data(), content_size, frame.data(), frame.size());
  if (size != content_size) return std::nullopt;
  return Bytes(content_).first(size);
}

}  // namespace prof
