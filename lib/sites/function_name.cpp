#include "sites/function_name.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "symbols/demangle.h"

namespace prof::sites {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kWordLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// Where `suffix` is in the symbol, at its end or before a number.
size_t find_suffix(std::string_view symbol, std::string_view suffix) {
  for (size_t at = symbol.find(suffix, 1); at != kNone; at = symbol.find(suffix, at + 1)) {
    const std::string_view rest = symbol.substr(at + suffix.size());
    if (rest.empty() || (rest.size() > 1 && rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9')) return at;
  }
  return kNone;
}

std::string squeeze(std::string_view text) {
  std::string squeezed(text);
  std::erase_if(squeezed, [](char c) { return c == ' ' || c == '\t'; });
  return squeezed;
}

// Without template arguments and tags. Rust's "<Shop as Store>::get" and Go's "(*Shop).get" keep just the type.
std::string without_arguments(std::string_view name) {
  std::string unwrapped;
  if (const size_t method = name.rfind(">::"); name.starts_with('<') && method != kNone) {
    unwrapped = name.substr(1, std::min(name.find(" as "), method) - 1);
    name = unwrapped.append(name.substr(method + 1));
  }
  std::string bare;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const char c = name[at];
    if (depth == 0 && (bare == "operator" || bare.ends_with("::operator"))) return bare.append(name.substr(at));
    depth += c == '<' || c == '[';
    if (depth == 0 && c != '(' && c != '*' && c != ')') bare += c;
    depth -= depth > 0 && (c == '>' || c == ']');
  }
  if (bare.ends_with("::")) bare.resize(bare.size() - 2);  // before Rust's "::<T>"
  return bare;
}

// Rust's legacy names end in one.
std::string_view without_hash(std::string_view text) {
  constexpr size_t kHashDigits = 16;
  const size_t at = text.rfind("::h");
  const bool has_hash =
      at != kNone && text.size() - at == 3 + kHashDigits && text.find_first_not_of("0123456789abcdef", at + 3) == kNone;
  return has_hash ? text.substr(0, at) : text;
}

std::string_view last_identifier(std::string_view text) {
  text = text.substr(0, text.find_last_of(kWordLetters) + 1);
  return text.substr(text.find_last_not_of(kWordLetters) + 1);
}

// A word that every fitting symbol has, mangled or not; or nothing.
std::string_view clue_in(std::string_view text) {
  constexpr std::string_view kNeverSpelled =
      "std allocator basic_string basic_istream basic_ostream basic_iostream iostream decltype anonymous namespace "
      "non virtual thunk to closure lambda shim vtable";
  if (text.find("operator") != kNone) return {};
  const std::string_view word = last_identifier(text.substr(0, text.find_first_of("(<[{")));
  return kNeverSpelled.find(word) == kNone ? word : std::string_view();
}

}  // namespace

FunctionName::FunctionName(std::string_view whole, bool in_go) : symbol(whole), stem(whole), is_go(in_go) {
  constexpr std::pair<std::string_view, Role> kSuffixes[] = {
      {".isra", Role::Clone}, {".constprop", Role::Clone}, {".lto_priv", Role::Clone},    {".localalias", Role::Clone},
      {".llvm", Role::Clone}, {".__uniq", Role::Clone},    {".specialized", Role::Clone}, {".argprom", Role::Clone},
      {".part", Role::Part},  {".cold", Role::Cold}};
  if (is_go) {
    plain = full = symbol;
    return;
  }
  for (const auto& [suffix, its_role] : kSuffixes) {
    const size_t at = find_suffix(symbol, suffix);
    if (at == kNone) continue;
    stem = stem.substr(0, at);
    role = std::max(role, its_role);
  }
  plain = demangle(stem, Parameters::Omit);
  full = demangle(stem, Parameters::Keep);
}

NameQuery::NameQuery(std::string_view text) : text_(without_hash(trim(text))), squeezed_(squeeze(text_)) {
  if (const size_t at = squeezed_.find("(void)"); at != kNone) squeezed_.replace(at, 6, "()");
  clue_ = clue_in(text_);
  for (const char c : text_) {
    if (c == '[' || c == '\\') glob_ += '\\';
    glob_ += c;
  }
}

std::optional<NameQuery::Fit> NameQuery::fit(const FunctionName& name) const {
  if (name.symbol == text_ || name.stem == text_) return Fit::Symbol;
  const std::string plain = squeeze(name.plain);
  const std::string full = squeeze(name.full);
  // The full name of a template's instance starts with its return type.
  const size_t start = full.find(plain);
  const std::string parameters = start == kNone ? "" : full.substr(start + plain.size());
  if (squeezed_ == full || squeezed_ == plain + parameters) return Fit::Signature;

  // Thunks and the like are described in words that end in the name of another function.
  const bool has_endings = !name.stem.starts_with("_ZT") && !name.stem.starts_with("_ZG");
  std::optional<Fit> best;
  for (const std::string& head : {plain, squeeze(without_arguments(name.plain))}) {
    for (const std::string& tail : {std::string(), parameters, parameters.substr(0, parameters.rfind(')') + 1)}) {
      const std::string spelling = head + tail;
      if (spelling == squeezed_) return Fit::Name;
      if (!has_endings || !spelling.ends_with(squeezed_)) continue;
      const std::string_view before = std::string_view(spelling).substr(0, spelling.size() - squeezed_.size());
      const bool ends_scope = before.ends_with("::") || before.ends_with('.') || (name.is_go && before.ends_with('/'));
      if (ends_scope && before.size() < head.size()) best = Fit::Ending;
    }
  }
  return best;
}

bool NameQuery::matches_as_glob(const FunctionName& name) const {
  const auto matches = [&](const std::string& text) { return ::fnmatch(glob_.c_str(), text.c_str(), 0) == 0; };
  if (text_.starts_with("_Z") || text_.starts_with("_R")) return matches(std::string(name.stem));
  return matches(name.plain) || (has_parameters() && matches(name.full));
}

std::string last_word_of(std::string_view name) {
  if (const size_t open = name.find('(', 1); open != kNone && name[open - 1] != '.' && name[open - 1] != ':')
    name = name.substr(0, open);
  return std::string(last_identifier(without_arguments(name)));
}

std::string for_pasting(std::string_view name) {
  std::string text = printable(name);
  if (text.find_first_not_of(std::string(kWordLetters) + ".:@/+-") == kNone) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string_view("'\\''") : std::string_view(&c, 1);
  return quoted + "'";
}

}  // namespace prof::sites
