// Says which functions one frame of V8's stands for.
//
// The probe has found a frame's function at the moment of the sample. Without it there is only the closure's address,
// which may be out of date, so the frame's code or bytecode has to lead to the same function.
#pragma once

#include "runtimes/v8/code_space.h"
#include "runtimes/v8/frame_probe.h"

namespace prof::v8 {

struct RawFrame {
  u64 address = 0;  // within an instruction of generated code; 0 in a builtin, as for the interpreter
  // One of these two. With neither, the frame is not a JavaScript function's, or has yet to be filled in.
  FunctionKey function;
  u64 closure = 0;
  u64 bytecode = 0;
  u32 offset = 0;

  bool has_function() const { return function.shared != 0 || closure != 0; }
};

struct NamedFrame {
  enum class Kind : u8 {
    Named,
    Unconfirmed,  // named by its code alone, since the closure leads elsewhere
    Runtimes,     // it is V8's own
    Foreign,      // generated code that is not JavaScript's, such as WebAssembly's
    Failed,       // any `frames` are right, but some are missing within them
    OtherCode,    // the code is not that of the frame's function; any `frames` are the code's
  };
  Kind kind = Kind::Failed;
  SourceFrames frames;
  GapCause cause = GapCause::ReadTooLate;  // of what is missing
};

// One thread at a time may use it.
class FrameNames {
 public:
  FrameNames(const Layout& layout, const TargetMemory& memory, SourceFunctions& names);

  // The result lasts until the next call.
  const NamedFrame& name(const RawFrame& frame, u64 now_ns);
  bool is_function(FunctionKey key);
  // Whether to start afresh, as most of what it holds is likely to be of functions that have gone.
  bool is_overgrown(u64 now_ns);
  size_t script_count() const { return functions_.script_count(); }

 private:
  struct SiteKey {
    u64 place = 0;  // the address in generated code, or else the interpreter's offset
    u64 function = 0;
    u64 fingerprint = 0;
    u64 bytecode = 0;

    bool operator==(const SiteKey&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const SiteKey& key) {  // NOLINT(readability-identifier-naming)
      return Hash::combine(std::move(hash), key.place, key.function, key.fingerprint ^ key.bytecode);
    }
  };
  struct Site {
    NamedFrame named;
    u64 expires_ns = 0;
    u64 code_found_ns = 0;  // of the code that has named it, if the probe saw its function
  };

  NamedFrame name_in_builtin(const RawFrame& frame);
  NamedFrame name_in_code(const RawFrame& frame, Code& code);
  FunctionKey key_of(const RawFrame& frame);
  FunctionKey owner_of_bytecode(const RawFrame& frame);
  SourceAddress place_in_bytecode(const Function& function, FunctionKey key, u64 bytecode, u32 offset);

  Heap heap_;
  Functions functions_;
  CodeSpace code_space_;
  const SourceFunctionRef regular_expression_;
  absl::flat_hash_map<SiteKey, Site> sites_;
  absl::flat_hash_map<u64, FunctionKey> owners_;  // by bytecode
  u64 settled_at_ns_ = 0;
  size_t settled_bytes_ = 0;  // what it held by then
};

}  // namespace prof::v8
