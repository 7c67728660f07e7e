#include "events/grammar.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

constexpr std::string_view kForms = "events look like cycles:u, sched:sched_switch, cpu/event=0x3c/ or {cycles,cs}";

// Up to the first comma or closing brace outside any brackets, or to the terms.
size_t probe_text_length(std::string_view text) {
  constexpr std::string_view kOperator = "operator";
  const auto is_in_name = [](char letter) { return std::isalnum(static_cast<u8>(letter)) != 0 || letter == '_'; };
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with(kOperator) && (at == 0 || !is_in_name(text[at - 1]))) {
      at += kOperator.size();
      at = text.substr(at).starts_with(",(") ? at : std::min(text.find_first_not_of("<>=-", at), text.size()) - 1;
    } else if (std::string_view("(<[{").find(rest.front()) != std::string_view::npos) {
      ++depth;
    } else if (depth > 0) {
      depth -= std::string_view(")>]}").find(rest.front()) != std::string_view::npos ? 1 : 0;
    } else if (rest.front() == ',' || rest.front() == '}' || rest.starts_with("/name=") ||
               rest.starts_with("/period=") || rest.starts_with("/freq=")) {
      return at;
    }
  }
  return text.size();
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  Result<std::vector<TypedGroup>> groups() {
    std::vector<TypedGroup> groups;
    do {
      groups.push_back(PROF_TRY(group()));
    } while (take_spaced(','));
    if (!rest_.empty()) return expected("a comma");
    return groups;
  }

  // Up to a slash or the end.
  Result<std::vector<Term>> terms() {
    std::vector<Term> terms;
    skip_space();
    if (rest_.empty() || rest_.starts_with('/')) return terms;
    do {
      Term term{PROF_TRY(word("a term"))};
      if (take_spaced('=')) term.value = PROF_TRY(value());
      terms.push_back(std::move(term));
    } while (take_spaced(','));
    if (!rest_.empty() && !rest_.starts_with('/')) return expected("a comma or a closing /");
    return terms;
  }

 private:
  Result<TypedGroup> group() {
    skip_space();
    // The name in "name{a,b}" labels nothing that prof shows.
    if (const size_t end = rest_.find_first_of(kWordEnds); end != std::string_view::npos && rest_[end] == '{') {
      rest_.remove_prefix(end);
    }
    TypedGroup group;
    group.braced = take_spaced('{');
    do {
      group.events.push_back(PROF_TRY(event()));
    } while (group.braced && take_spaced(','));
    if (!group.braced) return group;
    if (!take_spaced('}')) return expected("a closing }");
    if (take(':')) group.modifiers = PROF_TRY(word("modifiers"));
    return group;
  }

  Result<TypedEvent> event() {
    const size_t start = offset();
    TypedEvent event;
    event.name = PROF_TRY(word("an event"));
    if (take(':')) {
      if (event.name == "mem") {
        event.breakpoint = PROF_TRY(breakpoint());
      } else if (event.name == kFunctionEvent || event.name == kStaticProbeEvent ||
                 (sdt_provider(event.name) && peek_word().find('@') != std::string_view::npos)) {
        event.second = PROF_TRY(probe());
      } else {
        event.second = PROF_TRY(word("modifiers or a tracepoint's name"));
      }
    }
    if (take('/')) {
      const size_t terms_start = offset();
      event.terms = PROF_TRY(terms());
      event.terms_text = since(terms_start);
      if (!take('/')) return expected("a closing /");
    }
    if (take(':') || (event.terms && !peek_word().empty())) event.modifiers = PROF_TRY(word("modifiers"));
    event.text = since(start);
    return event;
  }

  Result<TypedEvent::Breakpoint> breakpoint() {
    TypedEvent::Breakpoint point;
    point.address = PROF_TRY(word("an address"));
    if (next_are('/', "0123456789") && take('/')) point.length = PROF_TRY(word("a length"));
    if (next_are(':', "rwx") && take(':')) point.access = PROF_TRY(word("r, w or x"));
    return point;
  }

  Result<std::string> probe() {
    const std::string_view found = trim(rest_.substr(0, probe_text_length(rest_)));
    if (found.empty()) return expected("the name of a function or probe");
    if (printable(found) != found) return expected("a name in printable text");
    skip_space();
    rest_.remove_prefix(found.size());
    return std::string(found);
  }

  Result<std::string> value() {
    if (!take('\'')) return word("a value", ",/{} \t\r\n");
    std::string quoted = PROF_TRY(word("a value", "'"));
    if (!take('\'')) return expected("a closing quote");
    return quoted;
  }

  Result<std::string> word(std::string_view what, std::string_view ends = kWordEnds) {
    const std::string_view found = peek_word(ends);
    if (found.empty()) return expected(what);
    if (found.size() > kEventWordLimit) return expected(fmt::format("{} of at most {} bytes", what, kEventWordLimit));
    if (printable(found) != found) return expected(fmt::format("{} in printable text", what));
    rest_.remove_prefix(found.size());
    return std::string(found);
  }

  std::string_view peek_word(std::string_view ends = kWordEnds) const {
    return rest_.substr(0, rest_.find_first_of(ends));
  }
  bool next_are(char first, std::string_view seconds) const {
    return rest_.size() > 1 && rest_[0] == first && seconds.find(rest_[1]) != std::string_view::npos;
  }
  bool take(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }
  bool take_spaced(char mark) {
    skip_space();
    const bool taken = take(mark);
    skip_space();
    return taken;
  }
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  size_t offset() const { return text_.size() - rest_.size(); }
  std::string_view since(size_t start) const { return text_.substr(start, offset() - start); }

  Failure expected(std::string_view what) const {
    const auto shortened = [](std::string_view text) {
      constexpr size_t kShown = 100;
      return fmt::format("'{}{}'", text.substr(0, kShown), text.size() > kShown ? "..." : "");
    };
    return fail_usage(fmt::format("cannot understand the events {}: expected {} at {}", shortened(text_), what,
                                  rest_.empty() ? "the end" : shortened(rest_)),
                      std::string(kForms));
  }

  static constexpr std::string_view kWordEnds = ",:/{}= \t\r\n";

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

std::optional<std::string_view> sdt_provider(std::string_view name) {
  constexpr std::string_view kPrefix = "sdt_";
  if (name.starts_with('%')) name.remove_prefix(1);
  return name.starts_with(kPrefix) ? std::optional(name.substr(kPrefix.size())) : std::nullopt;
}

Result<std::vector<TypedGroup>> split_events(std::string_view text) {
  if (text.size() > kEventTextLimit) {
    return fail_usage(fmt::format("a list of events is longer than {} bytes", kEventTextLimit), "use several -e");
  }
  return Scanner(text).groups();
}

Result<std::vector<Term>> split_terms(std::string_view text) { return Scanner(text).terms(); }

}  // namespace prof
