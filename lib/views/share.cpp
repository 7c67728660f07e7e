#include "views/share.h"

#include <charconv>
#include <cmath>

#include "base/text.h"

namespace prof {

void append_number(std::string& out, u64 number, size_t width) {
  char digits[20];
  const auto size = static_cast<size_t>(std::to_chars(std::begin(digits), std::end(digits), number).ptr - digits);
  if (size < width) out.append(width - size, ' ');
  out.append(digits, size);
}

void append_share(std::string& out, u64 part, u64 whole, bool colour, size_t width) {
  const double exact = whole == 0 ? 0 : 10000 * static_cast<double>(part) / static_cast<double>(whole);
  const auto hundredths = static_cast<u64>(std::llrint(exact));
  const bool coloured = colour && hundredths >= 50;
  if (coloured) out += hundredths >= 500 ? "\x1b[31m" : "\x1b[32m";
  const char decimals[] = {'.', static_cast<char>('0' + hundredths / 10 % 10), static_cast<char>('0' + hundredths % 10),
                           '%'};
  append_number(out, hundredths / 100, width - std::min(width, sizeof decimals));
  out.append(decimals, sizeof decimals);
  if (coloured) out += "\x1b[m";
}

std::string share_text(u64 part, u64 whole, bool colour, size_t width) {
  std::string text;
  append_share(text, part, whole, colour, width);
  return text;
}

Result<double> parse_percentage(std::string_view text) {
  const auto value = parse_double(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
  if (!value || *value < 0 || *value > 100)
    return fail_usage(fmt::format("'{}' is not a percentage from 0 to 100", text));
  return *value;
}

}  // namespace prof
