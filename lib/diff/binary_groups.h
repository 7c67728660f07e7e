// Finds the binaries of several recordings that are the same program or library, under whatever names and builds.
#pragma once

#include <array>
#include <set>

#include "diff/diff_run.h"

namespace prof {

// For the generated code of every process.
inline constexpr std::string_view kAnyJitName = "[JIT]";

// One of a run's functions.
struct RunFunction {
  std::string symbol;  // without what a rebuild changes; empty if it has no name, or no sample has it in its stack
  std::string name;    // that, demangled
  u64 own_samples = 0;
  bool real = false;  // some stack has it so
  bool inlined = false;

  bool sampled() const { return real || inlined; }
};
using RunFunctions = std::vector<std::vector<RunFunction>>;  // by run and FunctionId

struct BinaryGroup {
  std::array<std::set<std::string>, 2> names;    // in the old and the new runs
  std::array<std::set<std::string>, 2> aliases;  // with paths
  Image::Kind kind = Image::Kind::File;
  bool one_build = false;
  bool shows_inlining = false;     // in every run that has it
  bool named_on_one_side = false;  // though both have many samples in it
};

struct BinaryGroups {
  std::vector<BinaryGroup> groups;
  std::vector<std::vector<u32>> of_image;  // by run and ImageId; meaningless for an image without samples
};

BinaryGroups group_binaries(std::span<const DiffRun> runs, const RunFunctions& functions);

}  // namespace prof
