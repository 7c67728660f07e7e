// The parts of libfmt that prof calls. Debian has no archive of that library.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const kFormat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
#if FMT_VERSION >= 90000 && FMT_VERSION < 110000
[[gnu::used]] constexpr auto kFormatTo = &fmt::detail::vformat_to<char>;
#endif

}  // namespace
