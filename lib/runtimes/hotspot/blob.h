// One piece of the code cache: a compiled method, a stub, or the interpreter.
#pragma once

#include "runtimes/hotspot/methods.h"

namespace prof::hotspot {

struct Blob {
  enum class Kind : u8 {
    Compiled,
    Interpreter,
    Adapter,
    Dispatch,  // it jumps on to a method, and has no frame
    Upcall,    // native code calls Java through it
    Helper,    // the VM calls it, and it has no frame
    Unwinder,  // it is jumped to with an exception, in place of a return
    Stub,
  };
  // An address that the compiler has described: a call's return, or a safepoint.
  struct Place {
    u32 offset = 0;  // from `code`
    u32 scope = 0;
  };
  // What tells it from another at the same address.
  struct Identity {
    u64 name = 0, method = 0;
    u32 size = 0, compilation = 0;
    bool operator==(const Identity&) const = default;
  };

  Kind kind = Kind::Stub;
  Identity identity;
  u64 start = 0, code = 0, code_end = 0;
  u64 frame_bytes = 0;     // with the return address; 0 if it has no fixed frame
  u64 frame_complete = 0;  // where the prologue ends
  SourceFunctionRef stub;  // the name of what is no method

  u64 entry = 0;  // after the check of the receiver's class
  // A frame that has been deoptimised returns to one of these, and keeps its own address at an offset from sp.
  std::array<u64, 2> deopt_handlers{};
  u32 original_pc = 0;
  std::vector<Place> places;  // none in the wrapper of a native method
  Buffer scopes;
  std::vector<u64> metadata;

  // By scope, the innermost first.
  absl::flat_hash_map<u32, std::vector<SourceAddress>> frames;
  absl::flat_hash_map<u32, SourceFunctionRef> functions;
  size_t frame_count = 0;
  u64 frames_from_ns = 0;  // the methods may have been others before

  u64 end() const { return start + identity.size; }
  bool holds(u64 pc) const { return code <= pc && pc < code_end; }
  bool is_deopt_handler(u64 pc) const { return pc == deopt_handlers[0] || pc == deopt_handlers[1]; }
  // The first at or after `pc`, or null.
  const Place* place_from(u64 pc) const;
  bool describes(u64 pc) const;
  size_t most_frames() const { return 32 + places.size() * 4; }
  // With an allowance for most_frames().
  size_t bytes() const { return 1024 + places.size() * 96 + scopes.size() + metadata.size() * 8; }
};

// Empty if the memory cannot be read. Its size is 0 if the block is free, or its method is not ready or no more.
std::optional<Blob::Identity> identify_blob(const Layout& layout, const TargetMemory& memory, u64 start,
                                            bool is_compiled);

// Null unless a sound one starts there.
std::unique_ptr<Blob> read_blob(const Layout& layout, PagedMemory& memory, SourceFunctions& functions, u64 start);

// The methods that a compiled one is running at `pc`, the innermost first. Empty if they cannot be named.
std::span<const SourceAddress> frames_at(const Layout& layout, Blob& blob, u64 pc, bool is_return, Methods& methods,
                                         u64 time_ns);

}  // namespace prof::hotspot
