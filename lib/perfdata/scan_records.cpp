#include "base/units.h"
#include "perfdata/block.h"
#include "perfdata/file_kind.h"
#include "perfdata/layout.h"
#include "perfdata/scan.h"
#include "perfdata/zstd_stream.h"

namespace prof {
namespace {

constexpr size_t kLongestRecord = 0xffff;
// After damage, this many likely records in a row are taken for the real chain.
constexpr size_t kRecordsToResume = 8;
constexpr size_t kSkimmedExtentSize = 256 << 10;

bool is_large_sample(Bytes start) {
  constexpr size_t kLarge = 4096;
  return start.size() >= kRecordHeaderSize && load<u32>(start.data()) == PERF_RECORD_SAMPLE &&
         Record::claimed_size(start) >= kLarge;
}

// Some records are followed by bytes that their size does not count.
u64 trailing_size(Record record) {
  if (record.type() == kRecordAuxtrace) return Cursor(record.body()).u64();
  if (record.type() == kRecordTracingData) return Cursor(record.body()).u32();
  // simpleperf keeps the upper half of a size in `misc`.
  return is_simpleperf_record(record.type()) ? u64{record.misc()} << 16 : 0;
}

bool is_possible_type(u32 type) { return type != 0 && type <= 0xffff; }

// The size of the lines of text that `bytes` starts with, in place of a record.
size_t message_size(Bytes bytes) {
  const size_t size = leading_text_size(bytes);
  if (size == bytes.size()) return size > 1 || bytes[0] == '\n' ? size : 0;
  // The first byte of the next record is its type, which may pass for text.
  const size_t end = bytes[size] == 0 && size > 0 ? size - 1 : size;
  return end > 0 && bytes[end - 1] == '\n' ? end : 0;
}

bool starts_record_chain(Bytes bytes, bool reaches_end) {
  for (size_t count = 0; count < kRecordsToResume; ++count) {
    if (bytes.empty()) return reaches_end && count > 1;
    const std::optional<Record> record = Record::first_of(bytes);
    if (!record || record->size() % 8 != 0) return false;
    const bool from_kernel = record->type() < kFirstToolRecord && is_known_record_type(record->type());
    if (record->size() == kRecordHeaderSize ? record->type() != kRecordFinishedRound : !from_kernel) return false;
    bytes = bytes.subspan(record->size());
  }
  return true;
}

// Of one file's records.
class RecordScan {
 public:
  RecordScan(const Input& input, const Input::Part& part, FileSection data, bool pipe, Surveyor& surveyor)
      : input_(input),
        part_(part),
        window_(input),
        surveyor_(surveyor),
        pipe_(pipe),
        offset_(data.offset),
        end_(data.offset + data.size) {}

  Result<bool> run() {
    while (offset_ < end_ && !stopped_ && !surveyor_.refused()) {
      if (std::exchange(large_samples_ahead_, false)) PROF_TRY(skim_large_samples());
      if (offset_ == end_) break;
      const Bytes bytes = PROF_TRY(ahead(kLongestRecord));
      const std::optional<Record> first = Record::first_of(bytes);
      if (const size_t size = pipe_ ? message_size(bytes) : 0) {
        offset_ += size;
      } else if (first && is_possible_type(first->type())) {
        if (!PROF_TRY(take_extent(bytes))) return false;
      } else if (as_text(bytes).starts_with(kFileMagic)) {
        stop("another recording starts");
      } else {
        const bool impossible = first || (bytes.size() >= kRecordHeaderSize && Record::claimed_size(bytes) < 8);
        PROF_TRY(resume_or_stop(impossible ? "a record is malformed" : "it ends inside a record"));
      }
    }
    if (!stopped_ && stream_.inside_record()) stop("its compressed data ends inside a record");
    if (gaps_ != 0) {
      surveyor_.add_damage(
          {fmt::format("it is damaged in {}, first at {}", count_of(gaps_, "place"), place(first_gap_)),
           fmt::format("{} was skipped, with the samples, names and mappings in it; the rest is shown",
                       format_size(gap_bytes_))});
    }
    return true;
  }

 private:
  Result<Bytes> ahead(size_t least) {
    const Bytes bytes = PROF_TRY(window_.from(offset_, least));
    return bytes.first(std::min<u64>(bytes.size(), end_ - offset_));
  }

  // Takes the records that `bytes` starts with, up to and including one that has trailing bytes.
  Result<bool> take_extent(Bytes bytes) {
    Extent extent{.starts_file = std::exchange(at_start_, false), .offset = offset_, .position = surveyor_.position()};
    std::optional<Record> with_trailer;
    for (const Record record : Records(bytes)) {
      if (record.type() != 0 && record.type() < kFirstToolRecord) {
        surveyor_.add(record);
      } else if (!is_possible_type(record.type()) || (pipe_ && message_size(bytes.subspan(offset_ - extent.offset)))) {
        break;
      } else if (starts_like_block(record.bytes())) {
        return false;
      } else if (is_compressed(record)) {
        extent.kind = Extent::Kind::Stream;
        if (!expand(record)) break;
      } else {
        surveyor_.add(record);
        if (trailing_size(record) != 0) with_trailer = record;
      }
      offset_ += record.size();
      large_samples_ahead_ = is_large_sample(record.bytes()) && !compressed_;
      if (with_trailer) break;
    }
    // The record that broke the stream is included: the second pass must see the same samples as this one.
    extent.size = static_cast<u32>(offset_ - extent.offset + broken_record_size_);
    surveyor_.add_extent(extent);
    if (with_trailer) PROF_TRY(take_trailer(*with_trailer));
    return true;
  }

  // Samples with stack copies are passed by their headers alone, which is several times faster than reading them.
  Status skim_large_samples() {
    Buffer buffer;
    for (bool more = true; more && !surveyor_.refused();) {
      Extent extent{.offset = offset_, .position = surveyor_.position()};
      while (more && extent.size < kSkimmedExtentSize) {
        const Bytes header = PROF_TRY(input_.read(offset_, kRecordHeaderSize, buffer));
        more = is_large_sample(header) && Record::claimed_size(header) <= end_ - offset_;
        if (!more) break;
        const auto size = static_cast<u32>(Record::claimed_size(header));
        surveyor_.add_unread_samples(1, size);
        extent.size += size;
        offset_ += size;
      }
      if (extent.size != 0) surveyor_.add_extent(extent);
    }
    return {};
  }

  bool expand(Record compressed) {
    compressed_ = true;
    const Status expanded = stream_.expand(compressed, [&](Bytes records) {
      for (const Record record : Records(records)) surveyor_.add(record);
    });
    if (expanded) return !surveyor_.refused();
    if (stream_.passed_limit()) {
      surveyor_.refuse(expanded.error());
    } else {
      broken_record_size_ = compressed.size();
      stop(fmt::format("its compressed data is damaged ({})", expanded.error().message));
    }
    return false;
  }

  Status take_trailer(Record record) {
    const u64 size = trailing_size(record);
    if (size > end_ - offset_ || (record.type() == kRecordTracingData && size > kFeatureSizeLimit)) {
      stop(fmt::format("it ends inside the data of a {} record", record_type_name(record.type())));
      return {};
    }
    if (record.type() == kRecordAuxtrace) {
      surveyor_.add_aux(record, offset_);
    } else if (record.type() == kRecordTracingData) {
      Buffer buffer;
      surveyor_.add_tracing_data(PROF_TRY(input_.read(offset_, size, buffer)));
    }
    offset_ += size;
    return {};
  }

  // Compressed records depend on all those before them, so only plain ones can be picked up again.
  Status resume_or_stop(std::string_view why) {
    constexpr size_t kChainRoom = kRecordsToResume * kLongestRecord;
    const u64 gap = offset_;
    while (!compressed_ && offset_ < end_) {
      const Bytes bytes = PROF_TRY(ahead(kChainRoom + 1));
      const bool reaches_end = offset_ + bytes.size() == end_;
      const size_t starts = reaches_end ? bytes.size() : bytes.size() - kChainRoom;
      for (size_t start = 0; start < starts; ++start, ++offset_) {
        if (!starts_record_chain(bytes.subspan(start), reaches_end)) continue;
        if (gaps_++ == 0) first_gap_ = gap;
        gap_bytes_ += offset_ - gap;
        return {};
      }
    }
    offset_ = gap;
    stop(why);
    return {};
  }

  std::string place(u64 offset) const {
    return fmt::format("byte {}{}{}", format_count(offset - part_.start + part_.skipped),
                       part_.name.empty() ? "" : " of ", part_.name);
  }

  void stop(std::string_view why) {
    stopped_ = true;
    surveyor_.add_damage({fmt::format("at {}, {}", place(offset_), why),
                          offset_ == end_ ? "what comes before is shown"
                                          : fmt::format("what comes before is shown; the last {} could not be read",
                                                        format_size(end_ - offset_))});
  }

  const Input& input_;
  const Input::Part& part_;
  InputWindow window_;
  Surveyor& surveyor_;
  bool pipe_;
  u64 offset_;
  u64 end_;
  ZstdStream stream_;
  size_t broken_record_size_ = 0;
  bool at_start_ = true;
  bool compressed_ = false;
  bool large_samples_ahead_ = false;
  bool stopped_ = false;
  u64 gaps_ = 0;
  u64 gap_bytes_ = 0;
  u64 first_gap_ = 0;
};

}  // namespace

Result<bool> scan_records(const Input& input, const Container& container, Surveyor& surveyor) {
  for (const Input::Part& part : input.parts()) {
    const FileSection data = &part == &input.parts().front()
                                 ? FileSection{container.data_start, container.data_end - container.data_start}
                                 : FileSection{part.start, part.end - part.start};
    if (!PROF_TRY(RecordScan(input, part, data, container.pipe, surveyor).run())) return false;
  }
  return true;
}

}  // namespace prof
