#include "base/units.h"
#include "perfdata/block.h"
#include "perfdata/layout.h"
#include "perfdata/scan.h"
#include "perfdata/zstd_stream.h"

namespace prof {
namespace {

constexpr size_t kLongestRecord = 0xffff;

// Two kinds of record are followed by bytes that their size does not count.
u64 trailing_size(Record record) {
  if (record.type() == kRecordAuxtrace) return Cursor(record.body()).u64();
  if (record.type() == kRecordTracingData) return Cursor(record.body()).u32();
  return 0;
}

class RecordScan {
 public:
  RecordScan(const Input& input, const Container& container, Surveyor& surveyor)
      : input_(input), surveyor_(surveyor), offset_(container.data_start), end_(container.data_end) {}

  Result<bool> run() {
    InputWindow window(input_);
    while (offset_ < end_ && !stopped_ && !surveyor_.refused()) {
      Bytes bytes = PROF_TRY(window.from(offset_, kLongestRecord));
      bytes = bytes.first(std::min<u64>(bytes.size(), end_ - offset_));
      if (!Record::first_of(bytes)) {
        const bool impossible = bytes.size() >= kRecordHeaderSize && Record::claimed_size(bytes) < kRecordHeaderSize;
        stop(impossible ? "a record has an impossible size" : "it ends inside a record");
      } else if (!PROF_TRY(take_extent(bytes))) {
        return false;
      }
    }
    if (!stopped_ && stream_.inside_record()) stop("its compressed data ends inside a record");
    return true;
  }

 private:
  // Takes the records that `bytes` starts with, up to and including one that has trailing bytes.
  Result<bool> take_extent(Bytes bytes) {
    Extent extent{.offset = offset_, .position = surveyor_.position()};
    std::optional<Record> with_trailer;
    for (const Record record : Records(bytes)) {
      if (record.type() < kFirstToolRecord) {
        surveyor_.add(record);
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
      if (with_trailer) break;
    }
    // The record that broke the stream is included: the second pass must see the same samples as this one.
    extent.size = static_cast<u32>(offset_ - extent.offset + broken_record_size_);
    surveyor_.add_extent(extent);
    if (with_trailer) PROF_TRY(take_trailer(*with_trailer));
    return true;
  }

  bool expand(Record compressed) {
    const Status expanded = stream_.expand(compressed, [&](Bytes records) {
      for (const Record record : Records(records)) surveyor_.add(record);
    });
    if (!expanded) {
      broken_record_size_ = compressed.size();
      stop(fmt::format("its compressed data is damaged ({})", expanded.error().message));
    }
    return expanded.has_value();
  }

  Status take_trailer(Record record) {
    const u64 size = trailing_size(record);
    if (size > end_ - offset_ || (record.type() == kRecordTracingData && size > kFeatureSizeLimit)) {
      stop(fmt::format("it ends inside the data of a {} record", record_type_name(record.type())));
      return {};
    }
    if (record.type() == kRecordAuxtrace) {
      surveyor_.add_aux(record, offset_);
    } else {
      Buffer buffer;
      surveyor_.add_tracing_data(PROF_TRY(input_.read(offset_, size, buffer)));
    }
    offset_ += size;
    return {};
  }

  void stop(std::string_view why) {
    stopped_ = true;
    surveyor_.add_damage(
        {fmt::format("at byte {}, {}", format_count(offset_), why),
         fmt::format("what comes before is shown; the last {} could not be read", format_size(end_ - offset_))});
  }

  const Input& input_;
  Surveyor& surveyor_;
  u64 offset_;
  u64 end_;
  ZstdStream stream_;
  size_t broken_record_size_ = 0;
  bool stopped_ = false;
};

}  // namespace

Result<bool> scan_records(const Input& input, const Container& container, Surveyor& surveyor) {
  return RecordScan(input, container, surveyor).run();
}

}  // namespace prof
