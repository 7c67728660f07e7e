// What the rest of prof asks of a language's runtime. Each runtime is one folder here, and one entry in runtimes.cpp.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "elf/elf_file.h"

namespace prof {

// How to get from a frame to its caller's.
struct RuntimeStep {
  enum class Kind : u8 {
    Sized,       // by the sizes below
    Injected,    // likewise, but a signal handler made up the call, so the caller was interrupted
    AfterClone,  // likewise, unless this is the new thread
    Switch,      // sp may be on another stack than the frame is, so only the frame pointer leads on
    BareSwitch,  // likewise, but it has no frame: the frame pointer is its caller's. See RuntimeFile::hidden_caller.
    Callback,    // a Switch from foreign code, whose sizes lead to where the runtime's own stack was left
    Growth,      // it grows the stack of a function that has yet to make its frame
    Handover,    // as Sized, but a Growth further out leads nowhere, since that stack may be running elsewhere
    Root,
    Stop,  // the caller cannot be known
  };

  Kind kind = Kind::Stop;
  i32 frame_size = 0;  // from sp to where sp was before the call
  // From there to where the return address and the frame pointer are saved; 0 if they are still in their registers.
  i32 return_offset = 0;
  i32 fp_offset = 0;
  bool has_frame_record = false;  // the frame pointer points at the saved pair
  bool is_planted = false;        // the runtime puts this address on stacks, though no call comes before it
};

struct RuntimeFunction {
  std::string name;
  u64 start = 0;
  u64 size = 0;
};

struct RuntimeFrame {
  std::string inlined;  // the function's name; empty for the one that was really called
  std::string file;
  u32 line = 0;  // 0 if unknown
};

// A runtime's own tables in one ELF file. Addresses are the file's. An answer is empty for code that the tables do not
// describe. One thread at a time may use it.
class RuntimeFile {
 public:
  virtual ~RuntimeFile() = default;

  // `address` is that of the instruction to be run next, or of the one to be returned to.
  virtual std::optional<RuntimeStep> step_at(u64 address, bool is_return) = 0;
  // An address to return to in the function that called the BareSwitch at `address`. `callee` is in the function that
  // the switch called, or 0; `outer` is the return address that the frame pointer leads to.
  virtual std::optional<u64> hidden_caller(u64 address, u64 callee, u64 outer) = 0;

  virtual std::optional<RuntimeFunction> function_at(u64 address) = 0;
  // The innermost inlined function first, and the real one last.
  virtual std::vector<RuntimeFrame> frames_at(u64 address) = 0;

  // Whether anything that has been read so far was malformed.
  virtual bool is_damaged() const = 0;
};

class LiveRuntime;
struct RuntimeContext;

// A compiled language describes itself in its files. One that is interpreted or compiled as it runs is read live.
class Runtime {
 public:
  // Null unless this runtime has tables in `file`, which must outlive the result and stay where it is.
  virtual std::unique_ptr<RuntimeFile> open_file(const ElfFile& /*file*/) const { return nullptr; }
  // Once for each recording; see live_runtime.h. `context` outlives the result.
  virtual std::unique_ptr<LiveRuntime> start(const RuntimeContext& context) const;

 protected:
  ~Runtime() = default;
};

std::span<const Runtime* const> runtimes();

// From the first runtime that knows the file.
std::unique_ptr<RuntimeFile> open_runtime_file(const ElfFile& file);

std::vector<std::unique_ptr<LiveRuntime>> start_live_runtimes(const RuntimeContext& context);

}  // namespace prof
