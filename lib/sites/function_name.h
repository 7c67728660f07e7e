// The ways to write a function's name, and how well what the user typed fits them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/types.h"

namespace prof::sites {

struct FunctionName {
  // A clone takes whole calls. A part is the rest of a function whose start was inlined, and cold code is never called.
  enum class Role : u8 { Whole, Clone, Part, Cold };

  // `symbol` must outlive it.
  FunctionName(std::string_view whole, bool in_go);

  bool is_entry() const { return role == Role::Whole || role == Role::Clone; }

  std::string_view symbol;
  std::string_view stem;  // without the compiler's suffixes, such as ".isra.0"
  Role role = Role::Whole;
  bool is_go = false;
  std::string plain;  // "Shop::lookup"
  std::string full;   // "Shop::lookup(int) const"
};

class NameQuery {
 public:
  // The best first.
  enum class Fit : u8 { Symbol, Signature, Name, Ending };

  explicit NameQuery(std::string_view text);

  const std::string& text() const { return text_; }
  bool has_wildcards() const { return text_.find_first_of("*?") != std::string::npos; }
  bool has_parameters() const { return text_.find('(', 1) != std::string::npos; }
  // A quick test that spares most symbols their demangling.
  bool may_fit(std::string_view symbol) const { return symbol.find(clue_) != std::string_view::npos; }
  std::optional<Fit> fit(const FunctionName& name) const;
  // Only * and ? are special, as brackets are in many names.
  bool matches_as_glob(const FunctionName& name) const;

 private:
  std::string text_;
  std::string squeezed_;
  std::string clue_;
  std::string glob_;
};

// "lookup" for "shop::Shop<int>::lookup(int)" and for "main.(*Shop).lookup".
std::string last_word_of(std::string_view name);

// Printable, and in quotes if a shell needs them.
std::string for_pasting(std::string_view name);

}  // namespace prof::sites
