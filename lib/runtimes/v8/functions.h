// Names functions from their SharedFunctionInfo, which is one for all the closures and tiers of a function.
#pragma once

#include "runtimes/source_functions.h"
#include "runtimes/v8/heap.h"
#include "runtimes/v8/outline.h"
#include "runtimes/v8/positions.h"

namespace prof::v8 {

// An address may pass to another function, but hardly together with the same scope and the same script's id.
struct FunctionKey {
  u64 shared = 0;
  u64 fingerprint = 0;  // the two, XORed

  bool operator==(const FunctionKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const FunctionKey& key) {  // NOLINT(readability-identifier-naming)
    return Hash::combine(std::move(hash), key.shared, key.fingerprint);
  }
};

struct Script {
  std::string name;
  i32 line_offset = 0;
  Outline outline;

  u32 line_of(i32 position) const;
};

struct Function {
  SourceFunctionRef source;  // null for a builtin
  std::shared_ptr<const Script> script;

  SourceAddress at(i32 position) const { return source->at(script->line_of(position)); }
};
using FunctionRef = std::shared_ptr<const Function>;

// One thread at a time may use it.
class Functions {
 public:
  Functions(Heap& heap, SourceFunctions& names) : heap_(heap), names_(names) {}

  // What the probe would find now.
  FunctionKey key_of(u64 shared) const;
  // Null if it is new and the heap has changed since the key was taken.
  FunctionRef find(FunctionKey key);
  // 0 if it has none.
  u64 bytecode_of(u64 shared);
  // The position in the script. -1 if it is not known.
  i32 position_in_bytecode(FunctionKey key, u64 bytecode, u32 offset);

  size_t script_count() const { return scripts_.size(); }
  // Of what it holds. Past a limit, its owner starts afresh.
  size_t bytes() const { return bytes_; }

 private:
  FunctionRef read_function(u64 shared);
  std::shared_ptr<const Script> find_script(u64 script);
  std::string read_source(u64 string);
  std::string class_name(u64 script, Outline::Span span);

  Heap& heap_;
  SourceFunctions& names_;
  absl::flat_hash_map<FunctionKey, FunctionRef> functions_;
  absl::flat_hash_map<std::pair<FunctionKey, u64>, PositionTable> positions_;
  // By id, length and name, since each worker counts its own ids.
  absl::flat_hash_map<std::tuple<u64, u64, std::string>, std::shared_ptr<const Script>> scripts_;
  // By address, id, and the addresses of name and source, which saves reading the name for each function.
  absl::flat_hash_map<std::array<u64, 4>, std::shared_ptr<const Script>> scripts_in_place_;
  size_t bytes_ = 0;
};

inline constexpr size_t kLargestTable = 4 << 20;

}  // namespace prof::v8
