// Which CPython a file holds, and where that keeps what prof reads.
#pragma once

#include <string>

#include "base/cursor.h"
#include "elf/exported_symbols.h"
#include "process/source_address.h"

namespace prof::python {

struct Layout {
  u32 minor = 0;
  bool is_free_threaded = false;

  // In _PyRuntime.
  u64 interpreters = 0;
  // The thread that has the GIL, or had it last: in _PyRuntime up to 3.11, and then in the interpreter.
  u64 gil_holder = 0;

  u64 interpreter_next = 0;
  u64 interpreter_threads = 0;

  u64 thread_next = 8;
  u64 thread_id = 0;      // a pthread_t
  u64 thread_cframe = 0;  // from 3.10 to 3.12: an address in the innermost evaluator's native frame
  u64 current_frame = 0;  // in that cframe in 3.11 and 3.12, and otherwise in the thread

  u64 frame_previous = 0;
  u64 frame_code = 0;
  u64 frame_instruction = 0;
  u64 frame_kind = 0;     // is_entry in 3.11, and then owner
  u64 frame_globals = 0;  // before 3.11

  u64 code_name = 0;
  u64 code_qualified_name = 0;  // co_name before 3.11
  u64 code_file = 0;
  u64 code_first_line = 0;
  u64 code_line_table = 0;
  u64 code_version = 0;       // co_firstlineno before 3.12
  u64 code_instructions = 0;  // from 3.11
  u64 code_copies = 0;        // co_tlbc: each thread's copy of the instructions, where there is no GIL

  u64 object_type = 8;
  u64 bytes_size = 16;
  u64 bytes_data = 32;
  u64 string_length = 16;
  u64 string_state = 32;
  u64 string_ascii_data = 0;

  bool is_frame_in_cframe() const { return minor == 11 || minor == 12; }
  u64 string_hash() const { return string_length + 8; }
  // How much of an object holds the fields above.
  u64 frame_size() const;
  u64 code_size() const;
};

inline constexpr u64 kLargestObjectHead = 248;  // of frame_size() and code_size()

struct Build {
  std::string version;  // "3.12"; empty if it cannot be told
  std::optional<GapCause> obstacle;
  Layout layout;
  // The file's addresses.
  ExportedSymbols::Symbol evaluator;
  u64 runtime = 0;
  u64 function_type = 0;
};

inline constexpr size_t kDescriptionWords = 192;

// Empty unless the file holds CPython.
std::optional<Build> recognise(const ElfFile& file, const ExportedSymbols& symbols);

// From each version's headers, for 3.9 to 3.12 on x86-64.
Layout fixed_layout(u32 minor);
// From _Py_DebugOffsets, which every later version has at the start of _PyRuntime. Empty if its parts cannot be told
// apart, and for offsets that make no sense.
std::optional<Layout> described_layout(Words description);

}  // namespace prof::python
