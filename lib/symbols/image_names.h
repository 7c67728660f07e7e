// The names of the addresses that a recording holds in one image.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/types.h"

namespace prof {

// Why some or all of an image's addresses have no name. Recordings store the number, so new ones go last.
enum class NameProblem : u8 {
  None,
  FileMissing,
  FileDiffers,  // a file is there, but it is not the one that ran
  Unreadable,   // no permission; in older recordings, also Damaged and NotElf
  Stripped,
  KernelRestricted,  // kallsyms shows no addresses to this user
  OtherKernel,
  NoJitMap,
  Unmapped,
  Unverified,  // a file is there, but the recording is from elsewhere and has no build-id for it
  Damaged,
  NotElf,  // such as an archive, from inside which a library was mapped
  // These leave a binary its symbols, and cost it only inlined functions or lines.
  DwzFileMissing = 64,
  SplitDwarfMissing,
  DebugDataDamaged,
};

inline bool costs_only_detail(NameProblem problem) { return problem >= NameProblem::DwzFileMissing; }

// How a binary was built, as far as that decides which remedies would work. Recordings store the numbers.
struct BuildTraits {
  enum class Compiler : u8 { Other, Go, Ghc, Rust };
  Compiler compiler = Compiler::Other;
  bool frame_pointers = false;  // most of its sampled functions set one up
  bool unsure = false;          // of that, as no function was looked at
};

struct ImageNames {
  struct Function {
    std::string name;  // as the symbol table has it, mangled
    u64 start = 0;     // an offset in the image; 0 for a function that is only inlined
    u64 size = 0;
    bool labelled = false;  // it has no symbol: only its extent is known, and `name` is like "libfoo.so+0x1a40"
  };
  struct Frame {
    u32 function = 0;
    u32 file = 0;  // into `files`; meaningless when `line` is 0
    u32 line = 0;
  };

  std::vector<Function> functions;
  std::vector<std::string> files;
  // Offset i has frames[first_frame[i]] up to frames[first_frame[i + 1]]: the innermost inlined function first, and
  // the real one last. It has none when it cannot be named.
  std::vector<u32> first_frame;
  std::vector<Frame> frames;

  bool from_debug_data = false;  // there was DWARF to give inlined functions and lines
  NameProblem problem = NameProblem::None;
  std::string source;  // the file that the names came from, or was tried
  BuildTraits build;

  std::span<const Frame> frames_of(size_t index) const {
    return std::span(frames).subspan(first_frame[index], first_frame[index + 1] - first_frame[index]);
  }
};

}  // namespace prof
