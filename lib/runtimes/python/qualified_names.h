// Names such as Shop.rows for 3.9 and 3.10, whose code objects know only "rows".
//
// They are taken from the functions that can be reached from a module's globals and that have this very code.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtimes/python/frame_probe.h"

namespace prof::python {

class QualifiedNames {
 public:
  // `function_type` is the address of PyFunction_Type in the process.
  QualifiedNames(const Layout& layout, const TargetMemory& memory, u64 function_type)
      : layout_(layout), memory_(memory), function_type_(function_type) {}

  // `name` itself if no better one is found.
  std::string find(u64 code, const ObjectHead& head, u64 globals, const std::string& name);

 private:
  class Search;
  // A code object's address and that of its line table.
  using Key = std::pair<u64, u64>;

  const Layout& layout_;
  const TargetMemory& memory_;
  const u64 function_type_;
  absl::flat_hash_map<Key, std::string> names_;
  absl::flat_hash_map<u64, u64> searched_;  // how many entries the globals had then
};

}  // namespace prof::python
