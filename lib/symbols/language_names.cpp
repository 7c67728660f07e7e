#include "symbols/language_names.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "base/types.h"

namespace prof {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

std::optional<u32> escaped_code(std::string_view digits) {
  if (digits.empty() || digits.find_first_not_of("0123456789abcdef") != std::string_view::npos) return std::nullopt;
  u32 code = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
  return result.ec == std::errc() && code >= ' ' && code != 0x7f ? std::optional(code) : std::nullopt;
}

// Empty if there is no such character.
std::string utf8_of_code(u32 code) {
  if (code < 0x80) return {static_cast<char>(code)};
  if (code < 0xa0 || (code >= 0xd800 && code < 0xe000) || code > 0x10ffff) return {};
  const u32 tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string text{static_cast<char>(0xff80U >> tail | code >> 6 * tail)};
  for (u32 left = tail; left-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * left & 0x3f));
  return text;
}

std::string rust_escape(std::string_view word) {
  constexpr std::pair<std::string_view, char> kEscapes[] = {{"SP", '@'}, {"BP", '*'}, {"RF", '&'}, {"LT", '<'},
                                                            {"GT", '>'}, {"LP", '('}, {"RP", ')'}, {"C", ','}};
  for (const auto& [name, character] : kEscapes) {
    if (word == name) return {character};
  }
  const auto code = word.starts_with('u') ? escaped_code(word.substr(1)) : std::nullopt;
  return code ? utf8_of_code(*code) : std::string();
}

// gfortran writes every name in lower case.
bool is_fortran_word(std::string_view word) {
  return !word.empty() && word[0] >= 'a' && word[0] <= 'z' &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_$.") == std::string_view::npos;
}

}  // namespace

std::string ocaml_name(std::string_view symbol) {
  if (!symbol.starts_with("caml") || symbol.size() < 5 || symbol[4] < 'A' || symbol[4] > 'Z') return {};
  std::string_view rest = symbol.substr(4);
  const size_t stamp = rest.find_last_not_of(kDecimalDigits);
  const bool stamped = rest[stamp] == '_' && stamp + 1 < rest.size();
  // From 5.1 the module ends at a dot, or else at a dollar sign, which is then doubled in escapes.
  const size_t mark = rest.find_first_of(".$");
  const bool marked = mark != std::string_view::npos && rest[mark] == '.';
  const bool doubled = mark != std::string_view::npos && !marked &&
                       (rest.find("__") > mark || escaped_code(rest.substr(mark + 1, 2)).value_or(0x80) >= 0x80 ||
                        rest.ends_with("$entry"));
  const size_t module_end = marked || doubled ? mark : rest.rfind("__");
  if (module_end == std::string_view::npos) return {};

  const std::string_view number = stamped ? rest.substr(stamp) : std::string_view();
  rest.remove_suffix(number.size());
  std::string name;
  for (size_t at = 0; at < rest.size(); ++at) {
    const std::string_view here = rest.substr(at);
    const size_t signs = doubled ? 2 : 1;
    const bool escape = here.size() >= signs + 2 && here.starts_with(doubled ? "$$" : "$");
    if (doubled && at == mark) {
      name += '.';
    } else if (const auto code = escape ? escaped_code(here.substr(signs, 2)) : std::nullopt) {
      name += static_cast<char>(*code);
      at += signs + 1;
    } else if (at <= module_end && here.starts_with("__") && !name.ends_with('.')) {
      name += '.';
      ++at;
    } else {
      name += here[0];
    }
  }
  if (!stamped && !name.ends_with(".entry")) return {};
  // Only its number tells one anonymous function from another.
  if (name.ends_with(".fun")) name += number;
  return name;
}

std::string fortran_name(std::string_view symbol) {
  constexpr std::string_view kMain = "MAIN__";
  constexpr std::string_view kMark = "_MOD_";
  if (symbol.substr(0, symbol.find('.')) == kMain) return std::string("MAIN").append(symbol.substr(kMain.size()));
  const size_t mark = symbol.starts_with("__") ? symbol.find(kMark, 2) : std::string_view::npos;
  if (mark == std::string_view::npos) return {};
  const std::string_view module = symbol.substr(2, mark - 2);
  const std::string_view procedure = symbol.substr(mark + kMark.size());
  if (!is_fortran_word(module) || !is_fortran_word(procedure)) return {};
  return std::string(module).append("::").append(procedure);
}

std::string finish_rust_escapes(std::string_view demangled) {
  constexpr size_t kLongestEscape = 8;
  std::string name;
  for (size_t at = 0; at < demangled.size(); ++at) {
    const std::string_view after = demangled.substr(at + 1, kLongestEscape);
    const size_t length = demangled[at] == '$' ? after.find('$') : std::string_view::npos;
    const std::string decoded = length == std::string_view::npos ? "" : rust_escape(after.substr(0, length));
    if (!decoded.empty()) {
      name += decoded;
      at += length + 1;
    } else if (demangled[at] == '.' && after.starts_with('.')) {
      name += "::";
      ++at;
    } else {
      name += demangled[at];
    }
  }
  return name;
}

bool is_d_symbol(std::string_view symbol) {
  return symbol.starts_with("_D") && (symbol.find_first_of(kDecimalDigits) == 2 || symbol.starts_with("_Dmain"));
}

std::string without_repeated_d_templates(std::string_view demangled) {
  std::string name;
  std::vector<std::string_view> open;  // for each parenthesis, the template whose arguments it starts
  size_t word = 0;
  for (size_t at = 0; at < demangled.size(); ++at) {
    const char c = demangled[at];
    name += c;
    if (c == '(') open.push_back(at > word && demangled[at - 1] == '!' ? demangled.substr(word, at - 1 - word) : "");
    if (c == ')' && !open.empty()) {
      const std::string_view own = open.back();
      open.pop_back();
      const std::string_view rest = demangled.substr(at + 1);
      if (!own.empty() && rest.starts_with('.') && rest.substr(1).starts_with(own) &&
          (rest.size() == own.size() + 1 ||
           std::string_view(".(), ").find(rest[own.size() + 1]) != std::string::npos)) {
        at += own.size() + 1;
      }
    }
    if (c == '.' || c == '(' || c == ')' || c == ' ') word = at + 1;
  }
  return name;
}

std::string without_d_arguments(std::string_view demangled) {
  std::string name;
  int depth = 0;
  for (const char c : demangled) {
    depth += c == '(';
    if (depth == 0 && c != '!') name += c;
    depth -= c == ')';
  }
  return depth == 0 && !name.empty() ? name : std::string(demangled);
}

}  // namespace prof
