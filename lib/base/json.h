// Streams JSON to a sink. Any bytes are safe as a string: the output is always valid UTF-8.
#pragma once

#include <concepts>
#include <memory>
#include <optional>

#include "base/sink.h"
#include "base/types.h"

namespace prof {

class JsonWriter {
 public:
  explicit JsonWriter(Sink& out);
  ~JsonWriter();

  // Closing the outermost value ends the line; another may follow, as in JSON lines.
  JsonWriter& begin_object();
  JsonWriter& end_object();
  JsonWriter& begin_array();
  JsonWriter& end_array();
  JsonWriter& key(std::string_view name);

  JsonWriter& null();
  JsonWriter& value(std::string_view text);
  JsonWriter& value(double number);  // null when not finite
  template <std::integral T>
  JsonWriter& value(T number) {
    if constexpr (std::same_as<T, bool>) {
      return boolean(number);
    } else if constexpr (std::signed_integral<T>) {
      return signed_number(number);
    } else {
      return unsigned_number(number);
    }
  }

  template <typename T>
  JsonWriter& value(const std::optional<T>& content) {
    return content ? value(*content) : null();
  }

  template <typename T>
  JsonWriter& field(std::string_view name, const T& content) {
    return key(name).value(content);
  }

 private:
  JsonWriter& boolean(bool truth);
  JsonWriter& signed_number(i64 number);
  JsonWriter& unsigned_number(u64 number);
  JsonWriter& closed();

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
