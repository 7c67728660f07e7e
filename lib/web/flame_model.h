// A Profile's stacks as flame graphs see them.
#pragma once

#include "profile/stack_rows.h"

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

using FlameModel = LabelledStacks<FlameFrame>;

// Of every event. Where the Profile has processes of several names, each stack starts with its process's.
FlameModel make_flame_model(const Profile& profile, const FunctionNames& names);

}  // namespace prof
