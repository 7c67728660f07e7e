#include "runtimes/v8/outline.h"

#include <algorithm>

namespace prof::v8 {

// It follows brackets through comments, strings, templates and regular expressions. Only a parser can always tell the
// last from a division, so the result counts only if every bracket has found its partner.
class Outline::Scanner {
 public:
  Scanner(std::string_view text, std::vector<Member>& members) : text_(text), members_(members) {}

  bool scan() {
    if (text_.starts_with("#!")) skip_past("\n");
    while (at_ < text_.size()) {
      const char next = text_[at_];
      if (next <= ' ') {
        ++at_;
      } else if (is_letter(next)) {
        take_word();
      } else if (next == '/' && (peek(1) == '/' || peek(1) == '*')) {
        at_ += 2;
        skip_past(text_[at_ - 1] == '/' ? "\n" : "*/");
      } else if (!take_punctuation(next) || open_.size() > kDeepest) {
        return false;
      }
    }
    return open_.empty();
  }

 private:
  static constexpr size_t kDeepest = 4096;

  struct Bracket {
    char closer;  // '`' for the brace that leads back into a template
    Span class_name;
    bool is_condition = false;
  };
  // A class whose body has not begun.
  struct Heading {
    size_t depth;
    Span name;
  };

  static bool is_letter(char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '$' || c == '#' ||
           c == kWideLetter;
  }
  char peek(size_t ahead) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  std::string_view spelling(Span span) const { return text_.substr(span.start, span.size); }
  bool follows_keyword(std::initializer_list<std::string_view> keywords) const {
    return last_ == 'a' && !is_property_ && std::ranges::find(keywords, spelling(word_)) != keywords.end();
  }
  void skip_past(std::string_view end) { at_ = std::min(text_.find(end, at_), text_.size()) + end.size(); }

  void take_word() {
    const size_t start = at_;
    while (at_ < text_.size() && is_letter(text_[at_])) ++at_;
    const Span word{static_cast<u32>(start), static_cast<u32>(at_ - start)};
    if (follows_keyword({"class"})) headings_.push_back({open_.size(), spelling(word) == "extends" ? assigned_ : word});
    if (headings_.size() > kDeepest) headings_.clear();
    if (last_ != '=') assigned_ = {};
    is_property_ = last_ == '.';
    word_ = word;
    last_ = 'a';
  }

  bool take_punctuation(char mark) {
    const auto position = static_cast<u32>(at_++);
    if (mark == '"' || mark == '\'') return skip_quoted(mark);
    if (mark == '`') return skip_template();
    if (mark == '/' && expects_operand()) return skip_quoted(mark);
    if (mark == ')' || mark == ']' || mark == '}') return close(mark);
    if (mark == '(') {
      if (!open_.empty() && open_.back().class_name.size != 0) members_.push_back({position, open_.back().class_name});
      open_.push_back({')', {}, follows_keyword({"if", "while", "for"})});
    } else if (mark == '[') {
      open_.push_back({']'});
    } else if (mark == '{') {
      Span name = follows_keyword({"class"}) ? assigned_ : Span();
      if (is_in_heading()) name = headings_.back().name;
      end_heading();
      open_.push_back({'}', name});
    } else if (mark != '.') {
      end_heading();
    }
    if (mark == '=') assigned_ = last_ == 'a' ? word_ : Span();
    const bool is_increment = (mark == '+' || mark == '-') && last_ == mark;
    last_ = is_increment ? ')' : mark;
    return true;
  }

  bool is_in_heading() const { return !headings_.empty() && headings_.back().depth == open_.size(); }
  void end_heading() {
    if (is_in_heading()) headings_.pop_back();
  }

  bool close(char mark) {
    if (open_.empty()) return false;
    end_heading();
    const Bracket bracket = open_.back();
    open_.pop_back();
    if (bracket.closer == '`' && mark == '}') return skip_template();
    last_ = bracket.is_condition || mark == '}' ? ';' : ')';
    return bracket.closer == mark;
  }

  bool expects_operand() const {
    if (last_ != 'a') return last_ != ')';
    return follows_keyword({"return", "typeof", "case", "in", "of", "void", "throw", "else", "do", "yield", "await"});
  }

  // A string or a regular expression.
  bool skip_quoted(char quote) {
    last_ = ')';
    for (bool is_in_set = false; at_ < text_.size() && text_[at_] != '\n';) {
      const char next = text_[at_++];
      if (next == quote && !is_in_set) return true;
      if (next == '\\') at_ += peek(0) == '\r' && peek(1) == '\n' ? 2 : 1;
      if (quote == '/' && (next == '[' || next == ']')) is_in_set = next == '[';
    }
    return false;
  }

  bool skip_template() {
    last_ = ')';
    while (at_ < text_.size()) {
      const char next = text_[at_++];
      if (next == '`') return true;
      if (next == '\\') ++at_;
      if (next != '$' || peek(0) != '{') continue;
      ++at_;
      open_.push_back({'`'});
      last_ = '{';
      return true;
    }
    return false;
  }

  const std::string_view text_;
  std::vector<Member>& members_;
  size_t at_ = 0;
  char last_ = ';';  // the latest token: 'a' for a word, and ')' for any other end of an operand
  Span word_;
  bool is_property_ = false;  // that word follows a dot
  Span assigned_;             // the name in `name = class`
  std::vector<Bracket> open_;
  std::vector<Heading> headings_;
};

Outline::Outline(std::string_view text) : line_starts_{0} {
  for (size_t at = 0; at < text.size(); ++at) {
    const char unit = text[at];
    if (unit == '\n' || unit == kLineSeparator || (unit == '\r' && !text.substr(at + 1).starts_with('\n')))
      line_starts_.push_back(static_cast<u32>(at + 1));
  }
  if (text.find("class") != std::string_view::npos && !Scanner(text, members_).scan()) members_.clear();
}

u32 Outline::line_of(u32 position) const {
  return static_cast<u32>(std::ranges::upper_bound(line_starts_, position) - line_starts_.begin());
}

Outline::Span Outline::class_of(u32 position) const {
  const auto found = std::ranges::lower_bound(members_, position, {}, &Member::position);
  return found != members_.end() && found->position == position ? found->class_name : Span();
}

}  // namespace prof::v8
