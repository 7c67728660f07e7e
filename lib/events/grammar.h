// Takes the text of an -e apart. It knows the punctuation of perf's event syntax, and nothing of any machine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/types.h"

namespace prof {

struct Term {
  std::string name;
  std::optional<std::string> value;
};

inline constexpr std::string_view kFunctionEvent = "uprobe";
inline constexpr std::string_view kStaticProbeEvent = "usdt";
// The PROVIDER of perf's sdt_PROVIDER, which may have a % before it.
std::optional<std::string_view> sdt_provider(std::string_view name);

// NAME[:SECOND][/TERMS/][[:]MODIFIERS], or mem:ADDRESS[/LENGTH][:ACCESS] and the same endings. A probe's SECOND is a
// function's name and a path, which may hold any punctuation.
struct TypedEvent {
  std::string text;  // all of it
  std::string name;
  // A tracepoint's name or, in "cycles:u", the modifiers: only the meaning of `name` tells which.
  std::string second;
  std::optional<std::vector<Term>> terms;
  std::string terms_text;
  std::string modifiers;

  struct Breakpoint {
    std::string address;
    std::string length;
    std::string access;
  };
  std::optional<Breakpoint> breakpoint;
};

// The events in one pair of braces, or one event outside any.
struct TypedGroup {
  std::vector<TypedEvent> events;
  bool braced = false;
  std::string modifiers;
};

inline constexpr size_t kEventTextLimit = 64 << 10;
inline constexpr size_t kEventWordLimit = 255;

Result<std::vector<TypedGroup>> split_events(std::string_view text);
// "event=0x3c,edge", as between the slashes and in a sysfs alias.
Result<std::vector<Term>> split_terms(std::string_view text);

}  // namespace prof
