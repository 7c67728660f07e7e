#include "base/units.h"
#include "perfdata/block.h"
#include "perfdata/file_kind.h"
#include "perfdata/layout.h"
#include "perfdata/scan.h"
#include "perfdata/trace_block.h"
#include "perfdata/zstd_stream.h"

namespace prof {
namespace {

// Testing a seal can cost a checksum of the largest block, so false ones are limited to these and one in each 64 KB.
constexpr u64 kFalseSealAllowance = 4096;

class BlockScan {
 public:
  BlockScan(const Input& input, Surveyor& surveyor) : input_(input), window_(input), surveyor_(surveyor) {}

  Result<bool> run() {
    std::optional<Block> block = PROF_TRY(next_block(kPreambleLimit));
    if (!block) return false;
    if (block->seal.version > kFormatVersion) {
      return fail(
          fmt::format("its format is version {}, and this prof reads up to {}", block->seal.version, kFormatVersion),
          "read it with the prof that made it, or a later one");
    }
    recording_ = block->seal.recording;
    preamble_size_ = offset_;
    for (; block && !surveyor_.refused(); block = PROF_TRY(next_block(input_.size()))) {
      if (const std::optional<TraceHead> head = parse_trace_block(*block)) {
        PROF_TRY(take_trace(*block, *head));
      } else {
        take(*block);
      }
      if (surveyor_.end_mark()) break;
    }
    PROF_TRY(report_damage());
    return true;
  }

  Result<bool> run_rewritten(u64 end) {
    const std::optional<Block> first = PROF_TRY(next_block(kPreambleLimit));
    if (!first || input_.being_written()) return false;
    // Each block that has lost its seal has left at least one record.
    u64 bare_records = 0;
    bool lost_seals = false;
    while (offset_ < end && !surveyor_.refused()) {
      const Bytes bytes = PROF_TRY(window_.from(offset_, kLargestBlock));
      if (const std::optional<Block> block = parse_block(bytes)) {
        const Seal& seal = block->seal;
        if (!(seal.flags & Seal::kCompressed) || seal.recording != first->seal.recording ||
            seal.sequence - sequence_ > std::exchange(bare_records, 0)) {
          return false;
        }
        lost_seals |= std::exchange(sequence_, seal.sequence) != seal.sequence;
        take(*block);
      } else if (take_bare_record(bytes, end)) {
        ++bare_records;
      } else {
        return false;
      }
    }
    if (offset_ != end || missing_blocks_ != 0) return false;
    if (surveyor_.saw_closing_metadata()) return true;
    report_missing_end();
    return lost_seals;
  }

 private:
  bool take_bare_record(Bytes bytes, u64 end) {
    const std::optional<Record> record = Record::first_of(bytes);
    if (!record || !is_known_record_type(record->type()) || record->type() == kRecordEventType ||
        is_compressed(*record))
      return false;
    const u64 trace_size = record->type() == kRecordAuxtrace ? Cursor(record->body()).u64() : 0;
    if (trace_size > end - offset_) return false;
    surveyor_.add_extent(
        {Extent::Kind::Records, false, static_cast<u32>(record->size()), 0, offset_, surveyor_.position()});
    surveyor_.add(*record);
    offset_ += record->size();
    if (trace_size != 0) surveyor_.add_aux(*record, offset_);
    offset_ += trace_size;
    return true;
  }

  void report_missing_end() {
    surveyor_.add_damage({"it has no end: its recorder was killed or ran out of disk, or the file was cut short",
                          "every whole block is shown"});
  }

  // Moves on to the next sound block of this recording that starts before `limit`.
  Result<std::optional<Block>> next_block(u64 limit) {
    const u64 first_tried = offset_;
    while (offset_ < std::min(limit, input_.size())) {
      const Bytes bytes = PROF_TRY(window_.from(offset_, kLargestBlock));
      const std::optional<Block> block = parse_block(bytes);
      if (block && (!recording_ || (block->seal.recording == *recording_ && block->seal.sequence >= sequence_))) {
        if (recording_ && !PROF_TRY(holds_messages(first_tried, offset_))) stray_bytes_ += offset_ - first_tried;
        return block;
      }
      if (starts_like_block(bytes) && ++false_seals_ > kFalseSealAllowance + (input_.stored_size() >> 16)) {
        return fail("more of its blocks are damaged than prof's limit for a file of its size");
      }
      offset_ += distance_to_candidate(bytes);
    }
    return std::nullopt;
  }

  // A pipe may have caught what the recorder printed.
  Result<bool> holds_messages(u64 start, u64 end) const {
    if (end - start > kFileHeadSize) return false;
    Buffer buffer;
    const Bytes bytes = PROF_TRY(input_.read(start, end - start, buffer));
    return bytes.empty() || (leading_text_size(bytes) == bytes.size() && bytes.back() == '\n');
  }

  // At least 1, and never past the start of a block.
  static size_t distance_to_candidate(Bytes bytes) {
    const size_t magic = std::min(as_text(bytes).find(kSealMagic, kSealOffsets[0] + 1), bytes.size());
    const size_t margin = magic == bytes.size() ? kSealOffsets[1] + kSealMagic.size() : kSealOffsets[1];
    return magic > margin ? magic - margin : 1;
  }

  void pass(const Block& block) {
    if (block.seal.sequence != sequence_) surveyor_.add_hole();
    missing_blocks_ += block.seal.sequence - sequence_;
    sequence_ = u64{block.seal.sequence} + 1;
    offset_ += block.size;
    blocks_end_ = offset_;
  }

  // After a trace that is not sound, the next block is searched for from its start, as bytes may be missing.
  Status take_trace(const Block& block, const TraceHead& head) {
    pass(block);
    if (head.stored_size() > input_.size() - offset_) return {};
    // Failed checks may read the same bytes again, so together they get no more than the file's size.
    if (unsound_trace_bytes_ > input_.size() || !PROF_TRY(trace_is_sound(head, input_, offset_))) {
      unsound_trace_bytes_ += head.stored_size();
      ++missing_blocks_;
      return {};
    }
    surveyor_.add_extent(
        {Extent::Kind::Records, false, kAuxtraceRecordSize, 0, offset_ - kAuxtraceRecordSize, surveyor_.position()});
    surveyor_.add(head.record);
    surveyor_.add_aux(head.record, offset_);
    blocks_end_ = offset_ += head.stored_size();
    return {};
  }

  void take(const Block& block) {
    const Seal& seal = block.seal;
    const bool compressed = seal.flags & Seal::kCompressed;
    const Extent extent{compressed ? Extent::Kind::Frame : Extent::Kind::Records,
                        false,
                        seal.payload_size,
                        seal.content_size,
                        offset_ + block.size - seal.payload_size,
                        surveyor_.position()};
    pass(block);
    content_size_ += seal.content_size;
    if (const Status allowed = check_expansion(offset_, content_size_, kBlockExpansionLimit); !allowed) {
      return surveyor_.refuse(allowed.error());
    }

    if (seal.flags & Seal::kOnlySamples) {
      surveyor_.add_unread_samples(seal.samples, seal.content_size);
    } else if (const auto records = compressed ? frames_.decode(block.payload, seal.content_size) : block.payload) {
      for (const Record record : Records(*records)) surveyor_.add(record);
    } else {
      ++missing_blocks_;
      return surveyor_.add_hole();
    }
    surveyor_.add_extent(extent);
  }

  Status report_damage() {
    if (missing_blocks_ != 0) {
      surveyor_.add_damage({fmt::format("it is damaged: {} of its {} cannot be read", format_count(missing_blocks_),
                                        count_of(sequence_, "block")),
                            "the rest is shown, without the samples, names and mappings that those held"});
    } else if (stray_bytes_ != 0) {
      surveyor_.add_damage(
          {fmt::format("it is damaged: {} between its blocks do not belong", format_size(stray_bytes_)),
           "they were skipped, and nothing is missing"});
    }
    const std::optional<EndMark>& end = surveyor_.end_mark();
    if (!end && input_.being_written()) {
      surveyor_.add_damage({"it is still being recorded", "what has been written so far is shown"});
    } else if (!end) {
      report_missing_end();
    } else if (missing_blocks_ == 0 && !PROF_TRY(outer_bytes_are_sound(*end))) {
      surveyor_.add_damage({"its header or its feature sections are damaged or cut short",
                            "prof has its own copy of them and shows everything, but other readers may fail"});
    }
    return {};
  }

  Result<bool> outer_bytes_are_sound(const EndMark& end) const {
    const bool sized_right = end.trailer_size == 0 ? PROF_TRY(holds_messages(blocks_end_, input_.size()))
                                                   : end.trailer_size == input_.size() - blocks_end_;
    if (!sized_right || end.trailer_size > kFeatureSizeLimit) return false;
    Buffer preamble;
    Buffer trailer;
    return end.checksum == outer_checksum(PROF_TRY(input_.read(0, preamble_size_, preamble)),
                                          PROF_TRY(input_.read(blocks_end_, end.trailer_size, trailer)));
  }

  const Input& input_;
  InputWindow window_;
  Surveyor& surveyor_;
  FrameDecoder frames_;
  std::optional<u32> recording_;
  u64 offset_ = 0;
  u64 preamble_size_ = 0;
  u64 blocks_end_ = 0;
  u64 sequence_ = 0;  // the next one expected
  u64 missing_blocks_ = 0;
  u64 stray_bytes_ = 0;
  u64 false_seals_ = 0;
  u64 unsound_trace_bytes_ = 0;
  u64 content_size_ = 0;
};

}  // namespace

Result<bool> scan_blocks(const Input& input, Surveyor& surveyor) { return BlockScan(input, surveyor).run(); }

Result<bool> scan_rewritten_blocks(const Input& input, u64 data_end, Surveyor& surveyor) {
  return BlockScan(input, surveyor).run_rewritten(data_end);
}

}  // namespace prof
