// A Profile's stacks as flame graphs see them: sequences of named frames from the root, each sequence once.
//
// Everything is in order of names, so one recording always gives the same model, and stacks that share a prefix are
// neighbours.
#pragma once

#include "profile/function_names.h"

namespace prof {

struct FlameFrame {
  // The page's script knows these numbers. A mark is no function: "[cut]", or the name of a process.
  enum class Kind : u8 { User, Kernel, Jit, Mark };

  std::string full;  // the names are printable()
  std::string shown;
  std::string binary;
  Kind kind = Kind::User;
  bool inlined = false;

  auto operator<=>(const FlameFrame&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct FlameModel {
  std::vector<FlameFrame> frames;
  std::vector<u32> stack_frames;
  std::vector<std::span<const u32>> stacks;  // into `stack_frames`
  std::vector<u32> stack_of_entry;

  // Where the Profile has processes of several names, each stack starts with its process's.
  FlameModel(const Profile& profile, const FunctionNames& names);
  FlameModel(const FlameModel&) = delete;
  FlameModel& operator=(const FlameModel&) = delete;
};

}  // namespace prof
