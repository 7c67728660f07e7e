// A tracepoint's payload as text, by the formats that the recording carries.
#pragma once

#include <functional>
#include <memory>

#include "base/result.h"
#include "records/sample.h"

namespace prof {

// One for each thread.
class TracepointText {
 public:
  struct Function {
    std::string name;
    u64 start = 0;
  };
  using FunctionResolver = std::function<std::optional<Function>(u64 kernel_address)>;

  // Empty tracing data is no error: it describes no event.
  static Result<TracepointText> parse(Bytes tracing_data);
  TracepointText(TracepointText&& other) noexcept;
  TracepointText& operator=(TracepointText&& other) noexcept;
  ~TracepointText();

  // Names the kernel functions that payloads point to (%ps, %pS). Without it they are shown as addresses.
  void set_function_resolver(FunctionResolver resolver);

  // Appends no newline or other control character. What cannot be decoded is said in brackets.
  void append(u64 event_config, const Sample& sample, std::string& out);

  // Without the common ones. Empty for an event that has no usable format.
  std::optional<std::vector<std::string>> field_names(u64 event_config) const;
  // None when they are not in the payload.
  Bytes field_bytes(u64 event_config, std::string_view name, Bytes payload) const;
  // A string as it is, up to its first zero byte. Anything else as the event's print format shows it after "name=",
  // if it does and `raw` is false.
  std::string field_text(u64 event_config, std::string_view name, Bytes payload, bool raw);

 private:
  struct State;
  explicit TracepointText(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
