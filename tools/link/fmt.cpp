// The parts of libfmt that prof calls. Debian has no archive of it, and its shared library would load libstdc++'s.
// Clang also mangles one of them differently from the GCC that built that library. Whatever is not here still comes
// from that library.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const kFormat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
#if FMT_VERSION >= 90000 && FMT_VERSION < 110000
[[gnu::used]] constexpr auto kFormatTo = &fmt::detail::vformat_to<char>;
#endif

}  // namespace
