// prof writes its records in sealed blocks, so that damage is found and stays local, and blocks decode in parallel.
// The seal sits where other readers do not look. Documentation/file-format.md gives the layout.
#pragma once

#include <memory>

#include "base/result.h"
#include "records/record.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace prof {

inline constexpr std::string_view kSealMagic = "PROFSEAL";
inline constexpr u16 kFormatVersion = 1;

struct Seal {
  std::array<char, 8> magic{};
  u16 version = kFormatVersion;
  u16 flags = 0;
  u32 recording = 0;  // random, and the same throughout a file
  u32 sequence = 0;
  u32 payload_size = 0;
  u32 content_size = 0;
  u32 samples = 0;
  u64 checksum = 0;

  static constexpr u16 kCompressed = 1;
  static constexpr u16 kOnlySamples = 2;
};

struct Block {
  Seal seal;
  size_t size = 0;  // in the file
  Bytes payload;    // a zstd frame, or the records themselves
};

// The most that a block takes in a file, and how far into either kind of block its magic lies.
inline constexpr size_t kLargestBlock = (size_t{512} << 10) + 64;
inline constexpr size_t kSealOffsets[] = {8, 16};

// Whether `bytes` starts as a block does. It may yet be cut short or damaged.
bool starts_like_block(Bytes bytes);
// The block that `bytes` starts with, if it is whole and its checksum holds.
std::optional<Block> parse_block(Bytes bytes);
// Numbers each of the blocks that a BlockEncoder made, and sets its checksum. Gives their content's size.
u64 seal_blocks(std::span<u8> blocks, u32 recording, u32& next_sequence);

// One for each thread that writes.
class BlockEncoder {
 public:
  // Level 0 makes plain blocks.
  explicit BlockEncoder(int level);

  // Appends `records` as blocks that still need sealing.
  void encode(Bytes records, Buffer& out);

 private:
  bool try_compressed(Bytes records, Seal seal, Buffer& out);

  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
  size_t content_goal_;  // what is expected to compress into one record
};

// One for each thread that reads.
class FrameDecoder {
 public:
  FrameDecoder();

  // Valid until the next call. Empty when the frame does not decode to `content_size` bytes.
  std::optional<Bytes> decode(Bytes frame, size_t content_size);

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Buffer content_;
};

}  // namespace prof
