// Where a build of V8 keeps things. Its v8dbg_ symbols give most of that, and its version the rest.
#pragma once

#include "elf/exported_symbols.h"
#include "process/source_address.h"

namespace prof::v8 {

// Offsets are from the start of an object. The defaults are those of V8 11.3, in Node 20.
struct Layout {
  u32 major = 11;

  u32 code_type = 245, bytecode_type = 191, shared_type = 262, script_type = 167, scope_type = 261;
  u32 debug_info_type = 153, interpreter_data_type = 159, wrapper_type = 0;
  u32 baseline_kind = 11;  // the two optimising compilers come next

  u32 function_shared = 24;
  u32 shared_data = 8, shared_scope = 16, shared_script = 32;
  u32 scope_locals = 3;  // an index of words, after the map
  u32 bytecode_positions = 32, bytecode_data = 54;
  u32 code_data = 16, code_positions = 24, code_flags = 48, code_size = 56;
  u32 code_header = 0;  // where a Code object holds its own instructions, as before V8 11
  u32 deopt_literals = 2, deopt_shared = 6, deopt_inlining = 7;  // where the exits start comes next

  // Of each bytecode, at each of the three widths of operand. Empty if the table was not found.
  Buffer bytecode_sizes;
};

// The same in every version that is known. Those of a frame are distances below its frame pointer.
inline constexpr u32 kFrameContext = 8, kFrameFunction = 16, kFrameBytecode = 32, kFrameOffset = 40;
inline constexpr u32 kScriptSource = 8, kScriptName = 16, kScriptLineOffset = 24, kScriptId = 64;
inline constexpr u32 kArrayLength = 8, kArrayData = 16;

struct Build {
  std::string version;  // V8's
  std::optional<GapCause> obstacle;
  Layout layout;
  // The code of the builtins, among which are the interpreter's handlers, and its address in the file.
  u64 builtins_start = 0;
  Buffer builtins;
};

// Empty unless the file holds V8.
std::optional<Build> recognise(const ElfFile& file, const ExportedSymbols& symbols);

// What the symbols do not say. Empty for a version that is not known.
std::optional<Layout> layout_of_version(u32 major, u32 minor);

}  // namespace prof::v8
