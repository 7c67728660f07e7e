#include "analysis/function_names.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "base/text.h"
#include "symbols/demangle.h"

namespace prof {

struct FunctionNames::Store {
  std::mutex mutex;
  std::deque<FunctionName> names;
  std::array<std::unordered_map<std::string_view, const FunctionName*>, 2> by_text;  // user, kernel
};

FunctionNames::FunctionNames(const Profile& profile)
    : profile_(profile), made_(profile.functions.size()), store_(std::make_unique<Store>()) {}

FunctionNames::~FunctionNames() = default;

const FunctionName& FunctionNames::make(FunctionId function) const {
  const Profile::Function& source = profile_.functions[function];
  FunctionName name{.in_kernel = source.in_kernel};
  name.full = source.symbol.empty() ? fmt::format("{:#x}", source.start) : demangle(source.symbol);
  name.shown = printable(name.full);

  const std::lock_guard lock(store_->mutex);
  auto& by_text = store_->by_text[name.in_kernel ? 1 : 0];
  auto found = by_text.find(name.full);
  if (found == by_text.end()) {
    const FunctionName& kept = store_->names.emplace_back(std::move(name));
    found = by_text.emplace(kept.full, &kept).first;
  }
  made_[function].store(found->second, std::memory_order_release);
  return *found->second;
}

std::string_view bare_name(std::string_view demangled) {
  const size_t close = demangled.rfind(')');
  // Parentheses that more of the name follows are not the parameters: "main.(*T).run", "(anonymous namespace)::x".
  if (close == std::string_view::npos || (close + 1 < demangled.size() && demangled[close + 1] != ' '))
    return demangled;
  size_t open = close;
  for (int depth = 1; depth > 0;) {
    if (open-- == 0) return demangled;
    depth += (demangled[open] == ')') - (demangled[open] == '(');
  }
  const std::string_view name = demangled.substr(0, open);
  if (!name.ends_with('>')) return name;  // only a template's name holds its return type

  // The brackets in an operator's name do not pair up, so the search for the return type's end starts before it.
  const size_t start = std::min({name.find("::operator"), name.find(" operator"), name.size() - 1});
  int depth = 0;
  for (size_t at = start + 1; at-- > 0;) {
    const char c = name[at];
    depth += (c == '>' || c == ')') - (c == '<' || c == '(');
    if (c == ' ' && depth == 0) return name.substr(at + 1);
  }
  return name;
}

}  // namespace prof
