#include "diff/stable_names.h"

#include <algorithm>

namespace prof {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
// Of GCC and LLVM. Each may have a number after it.
constexpr std::string_view kCloneWords[] = {"isra",     "constprop", "part",        "cold",       "llvm",
                                            "lto_priv", "__uniq",    "specialized", "localalias", "__part"};
constexpr std::string_view kV8Kinds[] = {
    "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};

size_t v8_prefix_size(std::string_view name) {
  const auto* kind = std::ranges::find_if(kV8Kinds, [&](std::string_view one) { return name.starts_with(one); });
  return kind == std::end(kV8Kinds) ? 0 : kind->size();
}

// Erases each `mark` with the run of `digits` after it, but for the first `kept` characters.
void erase_numbers(std::string& name, std::string_view mark, std::string_view digits, size_t kept) {
  for (size_t at = name.find(mark); at != std::string::npos; at = name.find(mark, at + 1)) {
    const size_t end = std::min(name.find_first_not_of(digits, at + mark.size()), name.size());
    if (end > at + mark.size()) name.erase(at + kept, end - at - kept);
  }
}

}  // namespace

std::string without_compiler_suffixes(std::string_view symbol) {
  const size_t at = symbol.find('@');
  if (at != 0 && at != std::string_view::npos && symbol.substr(at) != "@plt") {
    const size_t version = symbol.find_first_not_of('@', at);
    // Go has "@" in the versions of modules, in lower case.
    if (version != std::string_view::npos && symbol[version] >= 'A' && symbol[version] <= 'Z')
      symbol = symbol.substr(0, at);
  }
  // Only words at the end go, and not a first one that could be a Go function's name: "main.part".
  for (std::string_view rest = symbol;;) {
    const size_t dot = rest.rfind('.');
    if (dot == 0 || dot == std::string_view::npos) break;
    const std::string_view word = rest.substr(dot + 1);
    const bool numbered = rest.size() < symbol.size();
    rest = rest.substr(0, dot);
    if (!word.empty() && word.find_first_not_of(kDecimalDigits) == std::string_view::npos) {
      if (symbol.starts_with("_Z") || symbol.starts_with("_R")) symbol = rest;
      continue;
    }
    if (std::ranges::count(kCloneWords, word) == 0) break;
    const bool stands_alone = word == "cold" || word == "localalias";
    if (!numbered && !stands_alone && !symbol.starts_with("_Z") && !symbol.starts_with("_R")) break;
    symbol = rest;
  }
  return std::string(symbol);
}

std::string stable_jit_name(std::string_view symbol) {
  std::string name(symbol);
  if (const size_t prefix = v8_prefix_size(name); prefix != 0) {
    return name.replace(0, name.find_first_not_of("~^+*'", prefix), kV8Kinds[0]);
  }
  constexpr std::string_view kLambda = "$$Lambda$";
  erase_numbers(name, kLambda, kDecimalDigits, kLambda.size() - 1);
  for (const std::string_view mark : {"/0x", ".0x"}) erase_numbers(name, mark, "0123456789abcdef", 0);
  return name;
}

std::string_view without_script_position(std::string_view name) {
  const size_t space = name.rfind(' ');
  const size_t prefix = v8_prefix_size(name);
  // An anonymous function has nothing but its position.
  const bool named = prefix != 0 && space != std::string_view::npos && space > prefix;
  return named && name.find(':', space) != std::string_view::npos ? name.substr(0, space) : name;
}

}  // namespace prof
