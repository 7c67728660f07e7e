// Finds the machine code of an image, and only where it is known to be the code that ran.
#pragma once

#include "profile/profile.h"
#include "symbols/debug_file.h"
#include "symbols/kernel_listing.h"
#include "symbols/origin.h"

namespace prof {

struct FoundCode {
  NamedElf elf;
  u64 bias = 0;          // an offset in the image plus this is an address in the file
  bool running = false;  // it is the kernel's memory, and not a file from a build

  // Empty unless the file has all of it.
  Buffer read(u64 address, u64 size) const;
};

// The arguments must outlive it, and `options` must have a kernel listing.
class CodeFinder {
 public:
  CodeFinder(const SymbolOptions& options, const RecordedMachine& machine, const Symbolizer& files)
      : options_(options), machine_(machine), files_(files) {}

  // The error's message follows "no code for X: ".
  Result<FoundCode> find(const Profile::Binary& binary, u64 offset) const;

 private:
  Result<FoundCode> in_file(const Profile::Binary& binary, u64 offset) const;
  Result<FoundCode> in_kernel(const Image& image) const;
  Result<FoundCode> in_kcore(const Image& image) const;

  const SymbolOptions& options_;
  const RecordedMachine& machine_;
  const Symbolizer& files_;
};

}  // namespace prof
