// Places in a program's files at which the kernel can be asked to stop for a moment.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/types.h"

namespace prof {

// It is held open, so a probe lands in this very file, whatever its path means in prof's own mount namespace.
struct ProbedFile {
  Fd fd;
  std::string path;  // as the target knows it
  u64 device = 0;    // these two as in /proc/PID/maps
  u64 inode = 0;
};

// Always the first byte of an instruction: a probe anywhere else would corrupt the program.
struct Site {
  std::shared_ptr<const ProbedFile> file;
  u64 offset = 0;            // in the file
  u64 semaphore_offset = 0;  // of a static probe that only fires while its counter is raised
  bool is_shared = false;    // an exit in code that the function jumps to, and that others call too
};

// One body of code. At all its sites the stack pointer is what it was at the call, which pairs an entry with its exit.
struct FunctionBody {
  Site entry;  // reached once for each call, unless `entry_repeats`; a lone `ret` is both this and a return
  // Its return instructions, and those of the code that it jumps to in place of returning.
  std::vector<Site> returns;
  // Jumps in place of a return, to code that cannot be known beforehand. One may be conditional.
  std::vector<Site> blind_exits;
  // The kernel's return probe is cheaper, and sees every exit. But it replaces the return address, which kills a
  // program that then unwinds, moves or switches that stack. This is true only if none of that can happen in a call.
  bool bears_return_probe = false;
  // Its stack may move during a call, so the goroutine and the depth in its stack stand for the stack pointer.
  bool is_go = false;
  // A loop leads back to `entry`. Passing it with the stack pointer and return address of an open call is no new call.
  bool entry_repeats = false;
};

// The compiler may have made several bodies of one function, and several files may each have a copy.
struct FunctionSites {
  std::string name;  // as programmers write it
  std::vector<FunctionBody> bodies;
};

struct StaticProbe {
  std::string provider;
  std::string name;
  std::vector<Site> sites;
};

}  // namespace prof
