#include "runtimes/source_functions.h"

namespace prof {

SourceFunctionRef SourceFunctions::add(Language language, std::string_view name, std::string_view file,
                                       u32 first_line) {
  name = name.substr(0, kLongestName);
  file = file.substr(0, kLongestName);
  const std::lock_guard lock(mutex_);
  if (const auto known = numbers_.find(Key{language, name, file, first_line}); known != numbers_.end()) {
    Entry& entry = by_number_[known->second];
    entry.released_ns = 0;
    return entry.function;
  }
  if (by_number_.size() == kMostFunctions) return nullptr;
  // A number comes round again only after millions of others, so whoever has cached its name has long let go of it.
  do {
    last_number_ = (last_number_ + 1) % (1U << SourceAddress::kFunctionBits);
  } while (last_number_ == 0 || by_number_.contains(last_number_));
  auto function = std::make_shared<const SourceFunction>(
      SourceFunction{language, std::string(name), std::string(file), first_line, last_number_});
  numbers_.emplace(Key{language, function->name, function->file, first_line}, last_number_);
  by_number_[last_number_] = {function};
  return function;
}

SourceFunctionRef SourceFunctions::find(u32 number) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_number_.find(number);
  return found == by_number_.end() ? nullptr : found->second.function;
}

void SourceFunctions::sweep(u64 now_ns, u64 needed_since_ns) {
  const std::lock_guard lock(mutex_);
  for (auto next = by_number_.begin(); next != by_number_.end();) {
    const auto at = next++;
    auto& [function, released_ns] = at->second;
    if (function.use_count() > 1) continue;
    if (released_ns == 0) released_ns = now_ns;
    if (released_ns >= needed_since_ns) continue;
    numbers_.erase(Key{function->language, function->name, function->file, function->first_line});
    by_number_.erase(at);
  }
}

}  // namespace prof
