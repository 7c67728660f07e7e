#include "base/json.h"

// RapidJSON adds to a null pointer to find that an empty buffer must grow.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <cmath>

#include "base/text.h"

namespace prof {

struct JsonWriter::State {
  Sink& out;
  rapidjson::StringBuffer buffer;
  // ASCII output writes C1 controls and reordering marks as \u escapes, so the text is safe on a terminal too.
  rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>> writer{buffer};

  explicit State(Sink& sink) : out(sink) {}
};

JsonWriter::JsonWriter(Sink& out) : state_(std::make_unique<State>(out)) {}
JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::begin_object() {
  state_->writer.StartObject();
  return *this;
}

JsonWriter& JsonWriter::end_object() {
  state_->writer.EndObject();
  return closed();
}

JsonWriter& JsonWriter::begin_array() {
  state_->writer.StartArray();
  return *this;
}

JsonWriter& JsonWriter::end_array() {
  state_->writer.EndArray();
  return closed();
}

JsonWriter& JsonWriter::closed() {
  state_->out.write({state_->buffer.GetString(), state_->buffer.GetSize()});
  state_->buffer.Clear();
  if (state_->writer.IsComplete()) {
    state_->out.write("\n");
    state_->writer.Reset(state_->buffer);
  }
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) { return value(name); }

JsonWriter& JsonWriter::null() {
  state_->writer.Null();
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  const std::string valid = valid_utf8(text);
  state_->writer.String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  if (!std::isfinite(number)) return null();
  state_->writer.Double(number);
  return *this;
}

JsonWriter& JsonWriter::boolean(bool truth) {
  state_->writer.Bool(truth);
  return *this;
}

JsonWriter& JsonWriter::signed_number(i64 number) {
  state_->writer.Int64(number);
  return *this;
}

JsonWriter& JsonWriter::unsigned_number(u64 number) {
  state_->writer.Uint64(number);
  return *this;
}

}  // namespace prof
