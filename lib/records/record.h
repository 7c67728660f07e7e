// A view of one record, the same for a ring's bytes and a file's, and the framing of a run of them.
#pragma once

#include <optional>
#include <string>

#include "base/cursor.h"
#include "records/abi.h"

namespace prof {

inline constexpr size_t kRecordHeaderSize = 8;
inline constexpr size_t kLargestRecord = 0xfff8;

// Valid while the bytes it was made from are.
class Record {
 public:
  Record() = default;
  // `bytes` is exactly one record, header included.
  explicit Record(Bytes bytes) : bytes_(bytes) {}

  // The record that `bytes` starts with, if it is whole and its size is possible.
  static std::optional<Record> first_of(Bytes bytes) {
    if (bytes.size() < kRecordHeaderSize) return std::nullopt;
    const size_t size = claimed_size(bytes);
    if (size < kRecordHeaderSize || size > bytes.size()) return std::nullopt;
    return Record(bytes.first(size));
  }
  static size_t claimed_size(Bytes header) { return load<u16>(header.data() + 6); }

  u32 type() const { return load<u32>(bytes_.data()); }
  u16 misc() const { return load<u16>(bytes_.data() + 4); }
  size_t size() const { return bytes_.size(); }
  Bytes bytes() const { return bytes_; }
  Bytes body() const { return bytes_.subspan(kRecordHeaderSize); }

 private:
  Bytes bytes_;
};

// for (Record record : Records(bytes)) visits the whole records that `bytes` starts with.
class Records {
 public:
  explicit Records(Bytes bytes) : rest_(bytes), current_(Record::first_of(bytes)) {}

  struct End {};
  Records begin() const { return *this; }
  static End end() { return {}; }
  bool operator!=(End /*end*/) const { return current_.has_value(); }
  Record operator*() const { return *current_; }
  void operator++() {
    rest_ = rest_.subspan(current_->size());
    current_ = Record::first_of(rest_);
  }

 private:
  Bytes rest_;
  std::optional<Record> current_;
};

// Appends one record: the header now, the fields through the Encoder, and the padding and size when it goes out
// of scope. The caller keeps the record within kLargestRecord.
class RecordEncoder : public Encoder {
 public:
  RecordEncoder(Buffer& out, prof::u32 type, prof::u16 misc = 0);
  RecordEncoder(const RecordEncoder&) = delete;
  RecordEncoder& operator=(const RecordEncoder&) = delete;
  ~RecordEncoder();

 private:
  Buffer& buffer_;
  size_t start_;
};

// "MMAP2", as perf's statistics name it; "UNKNOWN_40" for a type that prof does not know.
std::string record_type_name(u32 type);
bool is_known_record_type(u32 type);

}  // namespace prof
