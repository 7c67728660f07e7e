#include "profile/abbreviation.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"

namespace prof {
namespace {

constexpr size_t kWidestList = 40;       // characters; a list that needs more is elided
constexpr size_t kDeepestNesting = 200;  // bounds the recursion

// Applied in order, so that each sees the result of those before it.
constexpr std::pair<std::string_view, std::string_view> kStandardNames[] = {
    {"std::__cxx11::", "std::"},
    {"std::__1::", "std::"},
    {"basic_string<char, std::char_traits<char>, std::allocator<char> >", "string"},
    {"basic_string<wchar_t, std::char_traits<wchar_t>, std::allocator<wchar_t> >", "wstring"},
    {"basic_ostringstream<char, std::char_traits<char>, std::allocator<char> >", "ostringstream"},
    {"basic_stringstream<char, std::char_traits<char>, std::allocator<char> >", "stringstream"},
    {"basic_string_view<char, std::char_traits<char> >", "string_view"},
    {"basic_ostream<char, std::char_traits<char> >", "ostream"},
    {"basic_istream<char, std::char_traits<char> >", "istream"},
    {"basic_streambuf<char, std::char_traits<char> >", "streambuf"},
};
constexpr std::string_view kDefaultArguments[] = {"std::allocator<", "std::char_traits<", "std::default_delete<",
                                                  "std::less<",      "std::hash<",        "std::equal_to<"};
// Those with a bracket or comma that pairs with nothing. Longer ones come first.
constexpr std::string_view kOperators[] = {
    "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">", ","};
constexpr std::string_view kQualifiers[] = {" const", " volatile", " &&", " &"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || is_capital(c) || is_digit(c) || c == '_' || c == '$';
}

size_t matching_prefix(std::string_view text, std::span<const std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (text.starts_with(choice)) return choice.size();
  }
  return 0;
}

std::string with_standard_names(std::string_view demangled) {
  std::string name(demangled);
  for (const auto& [spelled, usual] : kStandardNames) {
    if (demangled.find(spelled.starts_with("std::") ? "std::__" : "::basic_") == std::string_view::npos) continue;
    for (size_t at = name.find(spelled); at != std::string::npos; at = name.find(spelled, at))
      name.replace(at, spelled.size(), usual);
  }
  return name;
}

// An omission's id is the offset at which it starts in the name, and its kind, as several may start at one place.
class Abbreviator {
 public:
  Abbreviator(std::string_view name, NameSyntax syntax, std::span<const u32> restored)
      : name_(name), rust_(syntax == NameSyntax::Rust), restored_(restored), after_(name.size()) {}

  Abbreviation run() {
    if (!find_tokens()) return {std::string(name_)};
    const size_t start = rust_ ? 0 : end_of_return_type();
    write(start == 0 || keeps(Part::ReturnType, 0, start) ? 0 : start, name_.size(), 0);
    return std::move(out_);
  }

 private:
  enum class Part : u8 { Item, Parameters, Scope, DefaultArgument, Tag, ReturnType };
  static constexpr u32 kParts = 6;
  struct Range {
    size_t begin;
    size_t end;
  };

  char at(size_t index) const { return index < name_.size() ? name_[index] : '\0'; }
  bool has(size_t index, std::string_view text) const { return name_.substr(index).starts_with(text); }
  bool follows(size_t index, std::string_view text) const { return name_.substr(0, index).ends_with(text); }

  size_t token_size(size_t start) const {
    size_t end = start;
    while (is_word_character(at(end))) ++end;
    if (!rust_ && name_.substr(start, end - start) == "operator") end += matching_prefix(name_.substr(end), kOperators);
    if (end > start) return end - start;
    if (at(start) == '-' && at(start + 1) == '>') return 2;
    // In an expression, the demangler puts operands in parentheses: "(N)<(3)".
    if (rust_ || at(start - 1) != ')') return 1;
    const size_t size = matching_prefix(name_.substr(start), kOperators);
    return size == 2 && at(start) != '(' && at(start) != '[' && at(start + 2) == '(' ? 2 : 1;
  }

  // Fills `after_`, in which a bracket's token runs to its partner. False if they do not pair up.
  bool find_tokens() {
    std::vector<size_t> open;
    for (size_t index = 0, next = 0; index < name_.size(); index = next) {
      next = index + token_size(index);
      after_[index] = static_cast<u32>(next);
      if (next > index + 1) continue;
      const char c = name_[index];
      if (c == '(' || c == '[' || c == '{' || (c == '<' && (rust_ || at(index - 1) != ')'))) {
        open.push_back(index);
        if (open.size() > kDeepestNesting) return false;
      } else if (c == ')' || c == ']' || c == '}') {
        while (!open.empty() && name_[open.back()] == '<') open.pop_back();  // comparisons, after all
        if (open.empty()) return false;
        after_[open.back()] = static_cast<u32>(next);
        open.pop_back();
      } else if (c == '>' && !open.empty() && name_[open.back()] == '<') {
        after_[open.back()] = static_cast<u32>(next);
        open.pop_back();
      }
    }
    return std::ranges::all_of(open, [this](size_t index) { return name_[index] == '<'; });
  }

  // Where the qualifiers of a parameter list end; 0 if these parentheses are a type's, a cast's or a tuple's.
  size_t end_of_parameters(size_t open) const {
    if (rust_ || at(open) != '(' || open == 0 || follows(open, "decltype")) return 0;
    const char before = name_[open - 1];
    const bool converts = (before == '*' || before == '&') && has(open, "()");  // "operator char*()"
    const bool ends_name = is_word_character(before) || before == '>' || before == ']' || follows_operator(open);
    if (before == ' ' || !(ends_name || converts)) return 0;
    size_t end = after_[open];
    while (const size_t size = matching_prefix(name_.substr(end), kQualifiers)) {
      if (is_word_character(at(end + size))) break;
      end += size;
    }
    return end;
  }

  bool follows_operator(size_t index) const {
    for (size_t size = 1; size <= 3 && size < index; ++size) {
      if (follows(index - size, "operator")) return true;
    }
    return false;
  }

  size_t end_of_return_type() const {
    size_t found = 0;
    size_t last_space = 0;
    bool in_operator = false;  // "operator unsigned long"
    for (size_t index = 0; index < name_.size();) {
      if (const size_t end = end_of_parameters(index)) {
        found = last_space;
        in_operator = false;
        index = end;
        continue;
      }
      in_operator |= has(index, "operator") && !is_word_character(at(index + std::string_view("operator").size()));
      if (name_[index] == ' ' && !in_operator) {
        // "virtual thunk to f()" and "TLS init function for x" are not f and x.
        if (follows(index, " to") || follows(index, " for")) return 0;
        last_space = index + 1;
      }
      index = after_[index];
    }
    return found;
  }

  static u32 id_of(Part part, size_t begin) { return static_cast<u32>(begin) * kParts + static_cast<u32>(part); }
  bool is_restored(Part part, size_t begin) const { return std::ranges::count(restored_, id_of(part, begin)) > 0; }

  // If not, it is noted as an omission.
  bool keeps(Part part, size_t begin, size_t end) {
    if (is_restored(part, begin)) return true;
    const auto position = static_cast<u32>(out_.text.size());
    const bool minor = part >= Part::DefaultArgument;
    const auto last = std::find_if(out_.omissions.rbegin(), out_.omissions.rend(), [&](const auto& other) {
      return other.minor == minor || other.position != position;
    });
    const u32 ordinal = last != out_.omissions.rend() && last->position == position ? last->ordinal + 1 : 0;
    out_.omissions.push_back(
        {minor, position, ordinal, id_of(part, begin), hash64(as_bytes(name_.substr(begin, end - begin)))});
    return false;
  }

  // `depth` counts the lists around this text.
  void write(size_t begin, size_t end, int depth) {
    while (begin < end) begin = is_word_character(name_[begin]) ? write_word(begin, depth) : write_mark(begin, depth);
  }

  // These two return where they stopped.
  size_t write_word(size_t begin, int depth) {
    if (rust_ && (depth > 0 || in_impl_) && at(begin - 1) != ':') {
      size_t type = begin;
      while (is_word_character(at(type)) && !is_capital(at(type)) && has(after_[type], "::")) type = after_[type] + 2;
      if (type > begin && is_capital(at(type)) && !keeps(Part::Scope, begin, type)) return type;
    }
    std::string_view word = name_.substr(begin, after_[begin] - begin);
    if (!rust_ && is_digit(word[0])) word = word.substr(0, word.find_last_not_of("ul") + 1);
    out_.text += word;
    return after_[begin];
  }

  size_t write_mark(size_t begin, int depth) {
    constexpr std::string_view kAnonymous = "(anonymous namespace)::";
    constexpr std::string_view kClone = " [clone ";
    const char mark = name_[begin];
    const size_t end = after_[begin];
    if (mark == ' ' && has(begin, kClone) && after_[begin + 1] > begin + kClone.size()) {
      out_.text += name_.substr(begin + kClone.size(), after_[begin + 1] - 1 - begin - kClone.size());
      return after_[begin + 1];
    }
    if (end == begin + 1 || (end == begin + 2 && mark != '(')) {
      out_.text += name_.substr(begin, end - begin);
    } else if (has(begin, kAnonymous)) {
      if (keeps(Part::Scope, begin, end)) out_.text += kAnonymous;
      return begin + kAnonymous.size();
    } else if (has(begin, "[abi:")) {
      if (keeps(Part::Tag, begin, end)) out_.text += name_.substr(begin, end - begin);
    } else if (const size_t qualified_end = end_of_parameters(begin)) {
      if (keeps(Part::Parameters, begin, qualified_end)) {
        write_list(begin, depth + 1, true);
        out_.text += name_.substr(end, qualified_end - end);
      }
      return qualified_end;
    } else if (mark == '<' && !is_impl(begin)) {
      if (rust_ && out_.text.ends_with("::")) out_.text.resize(out_.text.size() - 2);
      write_list(begin, depth + 1, depth == 0);
    } else {
      const bool was_in_impl = std::exchange(in_impl_, in_impl_ || mark == '<');
      const bool bare = mark == '<' && is_plain_type(begin + 1, end - 1);
      if (!bare) out_.text += mark;
      write(begin + 1, end - 1, depth);
      if (!bare) out_.text += name_[end - 1];
      in_impl_ = was_in_impl;
    }
    return end;
  }

  // Rust's "<Type as Trait>::f" and "m::<impl Trait for Type>::f", which are scopes and not arguments.
  bool is_impl(size_t open) const {
    return rust_ && (has(open, "<impl ") || !(is_word_character(at(open - 1)) || follows(open, "::")));
  }

  // "<Vec<T>>::push" needs no outer brackets, but "<[T]>::sort" and "<T as Clone>::clone" do.
  bool is_plain_type(size_t begin, size_t end) const {
    size_t index = begin;
    while (index < end && name_[index] != ' ') index = after_[index];
    return index >= end && is_word_character(name_[begin]);
  }

  std::vector<Range> items_of(size_t open) const {
    std::vector<Range> items;
    const size_t close = after_[open] - 1;
    for (size_t index = open + 1; index < close; ++index) {
      if (name_[index] == ' ') continue;
      const size_t begin = index;
      while (index < close && name_[index] != ',') index = after_[index];
      items.push_back({begin, index - (name_[index - 1] == ' ' ? 1 : 0)});
    }
    return items;
  }

  // Shows all of its items if it is `wanted` or has one restored, and they fit. Otherwise few but the restored ones.
  void write_list(size_t open, int depth, bool wanted) {
    const std::vector<Range> all = items_of(open);
    size_t explicit_count = all.size();
    while (name_[open] == '<' && explicit_count > 1 &&
           matching_prefix(name_.substr(all[explicit_count - 1].begin), kDefaultArguments) > 0)
      --explicit_count;
    const std::span<const Range> items = std::span(all).first(explicit_count);
    const auto restored = std::ranges::count_if(items, [&](Range item) { return is_restored(Part::Item, item.begin); });

    out_.text += name_[open];
    const size_t text_size = out_.text.size();
    const size_t omission_count = out_.omissions.size();
    // Where a failed attempt would be repeated at every level of nesting, only the innermost makes it.
    const bool reopened = has_restored_within(items);
    const bool attempt = (wanted || restored > 0) && !reopened;
    if (attempt) write_items(items, depth, items.size());
    if (!attempt || out_.text.size() - text_size > kWidestList) {
      out_.text.resize(text_size);
      out_.omissions.resize(omission_count);
      write_items(items, depth, attempt || reopened ? brief_opening(items) : 0);
    }
    for (const Range item : std::span(all).subspan(explicit_count)) {
      if (!keeps(Part::DefaultArgument, item.begin, item.end)) continue;
      out_.text += ", ";
      write(item.begin, item.end, depth);
    }
    out_.text += name_[after_[open] - 1];
  }

  bool has_restored_within(std::span<const Range> items) const {
    return !items.empty() && std::ranges::any_of(restored_, [&](u32 id) {
      const auto starts_there = [id](Range item) { return id == id_of(Part::Item, item.begin); };
      return id / kParts >= items.front().begin && id / kParts < items.back().end &&
             std::ranges::none_of(items, starts_there);
    });
  }

  // How many items at the start are short enough to keep in a list that is too long: "Handler<17, ...>".
  static size_t brief_opening(std::span<const Range> items) {
    size_t count = 0;
    while (count < items.size() && items[count].end - items[0].begin <= kWidestList / 2) ++count;
    return count;
  }

  void write_items(std::span<const Range> items, int depth, size_t leading) {
    bool eliding = false;
    for (const Range& item : items) {
      const bool shown =
          &item < items.data() + leading || is_restored(Part::Item, item.begin) || has_restored_within({&item, 1});
      if (&item != items.data() && (shown || !eliding)) out_.text += ", ";
      if (!shown && !eliding) out_.text += "...";
      eliding = !shown && !keeps(Part::Item, item.begin, item.end);
      if (shown) write(item.begin, item.end, depth);
    }
  }

  std::string_view name_;
  bool rust_;
  std::span<const u32> restored_;
  std::vector<u32> after_;  // at the start of each token, where the next one starts
  bool in_impl_ = false;
  Abbreviation out_;
};

}  // namespace

Abbreviation abbreviate(std::string_view demangled, NameSyntax syntax, std::span<const u32> restored) {
  if (syntax == NameSyntax::Other) return {std::string(demangled)};
  return Abbreviator(with_standard_names(demangled), syntax, restored).run();
}

}  // namespace prof
