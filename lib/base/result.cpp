#include "base/result.h"

#include <cctype>
#include <system_error>

namespace prof {

Failure fail(Error error) { return Failure(std::move(error)); }

Failure fail(std::string message, std::string remedy) { return fail(Error{std::move(message), std::move(remedy)}); }

Failure fail_usage(std::string message, std::string remedy) {
  return fail(Error{.message = std::move(message), .remedy = std::move(remedy), .exit_status = 2});
}

Failure fail_errno(int errno_value, std::string_view action, std::string remedy) {
  std::string cause = std::generic_category().message(errno_value);
  if (cause.size() > 1 && std::islower(static_cast<unsigned char>(cause[1])) != 0) {
    cause[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(cause[0])));
  }
  return fail(Error{fmt::format("{}: {}", action, cause), std::move(remedy), errno_value});
}

Failure fail_in(std::string_view context, Error error) {
  error.message = fmt::format("{}: {}", context, error.message);
  return fail(std::move(error));
}

}  // namespace prof
