#include "profile/function_names.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "base/parallel.h"
#include "base/text.h"
#include "profile/short_names.h"
#include "profile/source_labels.h"
#include "symbols/demangle.h"
#include "symbols/language_names.h"

namespace prof {
namespace {

// Names that were never mangled, such as a JIT's, are left as they are, unless they are evidently from C++ debug data.
NameSyntax syntax_of(const Profile& profile, const Profile::Function& function) {
  constexpr size_t kRustHashDigits = 16;
  const std::string_view symbol = function.symbol;
  if (function.source) return NameSyntax::Other;
  if (symbol.starts_with("_R")) return NameSyntax::Rust;
  if (symbol.starts_with("_Z")) {
    const size_t hash = symbol.rfind("17h");
    const bool hashed = hash != std::string_view::npos && symbol.find('E', hash) == hash + 3 + kRustHashDigits;
    return hashed ? NameSyntax::Rust : NameSyntax::Cpp;
  }
  const bool in_file = profile.images[function.image].image.kind == Image::Kind::File;
  return in_file && !function.labelled && symbol.find('<') != std::string_view::npos ? NameSyntax::Cpp
                                                                                     : NameSyntax::Other;
}

}  // namespace

// Both names of every function that has a symbol.
class ShortNameTable {
 public:
  explicit ShortNameTable(const Profile& profile) : full_(profile.functions.size()), slot_(full_.size()) {
    parallel_for(full_.size(), [&](size_t id) {
      full_[id] = profile.functions[id].symbol.empty() ? "" : full_name_of(profile.functions[id]);
    });
    std::vector<LongName> distinct;
    absl::flat_hash_map<std::string_view, u32> slots(full_.size());
    for (size_t id = 0; id < full_.size(); ++id) {
      if (full_[id].empty()) continue;
      const auto [slot, added] = slots.try_emplace(full_[id], distinct.size());
      if (added) distinct.push_back({full_[id]});
      slot_[id] = slot->second;
      if (!profile.functions[id].source && is_d_symbol(profile.functions[id].symbol))
        distinct[slot->second].brief = without_d_arguments(full_[id]);
      NameSyntax& syntax = distinct[slot->second].syntax;
      syntax = std::max(syntax, syntax_of(profile, profile.functions[id]));
    }
    short_ = shorten_names(distinct);
  }

  const std::string& full(FunctionId function) const { return full_[function]; }
  const std::string& shortened(FunctionId function) const { return short_[slot_[function]]; }

 private:
  std::vector<std::string> full_;
  std::vector<u32> slot_;  // into `short_`
  std::vector<std::string> short_;
};

struct FunctionNames::Store {
  std::mutex mutex;
  std::deque<FunctionName> names;
  std::array<std::unordered_map<std::string_view, const FunctionName*>, 2> by_text;  // user, kernel
  std::once_flag shortening;
  std::optional<ShortNameTable> table;
};

FunctionNames::FunctionNames(const Profile& profile, NameForm form)
    : profile_(profile),
      form_(form),
      made_(profile.functions.size()),
      sole_(profile.locations.size()),
      store_(std::make_unique<Store>()) {}

FunctionNames::~FunctionNames() = default;

std::vector<std::string> FunctionNames::spellings(FunctionId function) const {
  const Profile::Function& source = profile_.functions[function];
  const FunctionName& name = of(function);
  if (source.source) {
    std::vector<std::string> all = source_spellings(*source.source);
    all.insert(all.end(), {name.full, name.shown});
    return all;
  }
  // Merging may have said which build a label is of: "app+0x1a40 [build 3f2a9c01d4e7]".
  if (source.labelled) return {name.full, name.shown, source.symbol.substr(0, source.symbol.find(" ["))};
  return {source.symbol, name.full, name.shown, std::string(bare_name(name.full)),
          is_d_symbol(source.symbol) ? without_d_arguments(name.full)
                                     : abbreviate(name.full, syntax_of(profile_, source)).text};
}

const FunctionName* FunctionNames::find_sole(LocationId location) const {
  const std::span<const Profile::Frame> frames = profile_.frames_of(location);
  if (frames.size() != 1) return nullptr;
  const FunctionName* name = &of(frames[0].function);
  sole_[location].store(name, std::memory_order_release);
  return name;
}

const FunctionName& FunctionNames::make(FunctionId function) const {
  const Profile::Function& source = profile_.functions[function];
  FunctionName name{.in_kernel = source.in_kernel};
  if (form_ == NameForm::Short && !source.symbol.empty()) {
    std::call_once(store_->shortening, [this] { store_->table.emplace(profile_); });
    name.full = store_->table->full(function);
    name.shown = printable(store_->table->shortened(function));
  } else {
    name.full = full_name_of(source);
    name.shown = printable(name.full);
  }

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

std::string full_name_of(const Profile::Function& function) {
  if (function.symbol.empty()) return fmt::format("{:#x}", function.start);
  return function.source ? function.symbol : demangle(function.symbol);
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
