// Errors as values. An error says what was tried, why it failed and what to do; tools/ prints it, once.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/types.h"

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

enum class NoticeKind : u32;

// A number or a name in a notice.
struct Figure {
  template <typename Number>
  requires std::is_integral_v<Number> Figure(Number value)
      : number(static_cast<u64>(value)) {}  // NOLINT(google-explicit-constructor)
  template <typename Text>
  requires std::is_convertible_v<Text, std::string_view> Figure(const Text& text)
      : name(text) {}  // NOLINT(google-explicit-constructor)
  bool operator==(const Figure&) const = default;

  u64 number = 0;
  std::string name;
};

// Something the user should know that does not stop the work: a fallback, a loss, an ignored input. One that is only
// printed may be just words. One that is stored, or that code tells from others, comes from make_notice() in
// base/notice.h, and is known by its kind.
struct Notice {
  std::string message;
  std::string remedy;
  NoticeKind kind{};
  std::vector<Figure> figures;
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
