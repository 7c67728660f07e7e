// Errors as values. An error says what was tried, why it failed and what to do; tools/ prints it, once.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace prof {

struct Error {
  std::string message;  // "cannot count cycles on CPU 3: permission denied"
  std::string remedy;   // shown indented under the message; may be empty or hold several lines
  int errno_value = 0;
  int exit_status = 1;  // 2 for bad usage; 126 or 127 for a command that cannot be started
};

template <typename T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

Failure fail(Error error);
Failure fail(std::string message, std::string remedy = {});
// The command line itself is wrong.
Failure fail_usage(std::string message, std::string remedy = {});
// "`action`: what the errno means". Save errno before building an `action` that could change it.
Failure fail_errno(int errno_value, std::string_view action, std::string remedy = {});
// Puts "`context`: " before the message.
Failure fail_in(std::string_view context, Error error);

// Something the user should know that does not stop the work: a fallback, a loss, an ignored input.
struct Notice {
  std::string message;
  std::string remedy;
  bool operator==(const Notice&) const = default;
};

namespace detail {
template <typename T>
T take_value(Result<T>&& result) {
  return std::move(*result);
}
inline void take_value(Status&& /*status*/) {}
}  // namespace detail

}  // namespace prof

// The value of a Result; on an error, returns it from the enclosing function.
#define PROF_TRY(...)                                                              \
  ({                                                                               \
    auto prof_try_result = (__VA_ARGS__);                                          \
    if (!prof_try_result) return ::prof::fail(std::move(prof_try_result.error())); \
    ::prof::detail::take_value(std::move(prof_try_result));                        \
  })
