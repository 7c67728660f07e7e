// The functions that a recording's runtimes have met, numbered for its call chains. Any thread may use it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <mutex>
#include <string>

#include "process/source_address.h"

namespace prof {

struct SourceFunction {
  Language language = Language::Python;
  std::string name;  // as its programmers write it; raw bytes from the target
  std::string file;
  u32 first_line = 0;  // tells apart the functions of one name in a file
  u32 number = 0;

  SourceAddress at(u32 line) const { return {language, number, line}; }
};

// A function keeps its number for as long as anyone holds it, and for as long after as samples may need its name.
using SourceFunctionRef = std::shared_ptr<const SourceFunction>;

class SourceFunctions {
 public:
  static constexpr size_t kLongestName = 1024;  // longer names and paths are cut
  static constexpr size_t kMostFunctions = 500'000;

  // Equal functions are one, whatever their process. Null when there are too many.
  SourceFunctionRef add(Language language, std::string_view name, std::string_view file, u32 first_line);
  // Null for one that is not known.
  SourceFunctionRef find(u32 number) const;

  // Forgets those that nobody has held since before `needed_since_ns`.
  void sweep(u64 now_ns, u64 needed_since_ns);

 private:
  using Key = std::tuple<Language, std::string_view, std::string_view, u32>;
  struct Entry {
    SourceFunctionRef function;
    u64 released_ns = 0;  // when a sweep first found that nobody held it
  };

  mutable std::mutex mutex_;
  absl::flat_hash_map<u32, Entry> by_number_;
  absl::flat_hash_map<Key, u32> numbers_;
  u32 last_number_ = 0;
};

}  // namespace prof
